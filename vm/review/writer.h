/* What the host's programs are doing with a file. */
#ifndef ESQ_VM_REVIEW_WRITER_H
#define ESQ_VM_REVIEW_WRITER_H

#include <stdbool.h>

/* Whether some program has the file open for writing, where the system tells. */
bool has_writer(int dir, const char *name);

#endif
