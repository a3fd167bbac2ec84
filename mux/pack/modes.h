/* Modes as chmod takes them: octal, or symbolic such as u=rwX,go-w. */
#ifndef ESQ_MUX_PACK_MODES_H
#define ESQ_MUX_PACK_MODES_H

#include <stdbool.h>

/* Changes the permissions in *mode. False if the text is no such mode. */
bool mode_change(const char *text, bool is_directory, unsigned *mode);

#endif
