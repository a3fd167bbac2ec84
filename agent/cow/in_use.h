/* What the guest's processes are using of a copy-on-write mount. */
#ifndef ESQ_AGENT_COW_IN_USE_H
#define ESQ_AGENT_COW_IN_USE_H

#include "agent/cow/layers.h"

/* Adds each path, once, that is open, mapped or a current directory; or only those being written.
 */
void list_files_in_use(const struct layers *layers, bool for_writing, struct strlist *paths);

#endif
