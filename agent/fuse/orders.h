/* Carrying out the host's orders. All of these may block on a mount. */
#ifndef ESQ_AGENT_FUSE_ORDERS_H
#define ESQ_AGENT_FUSE_ORDERS_H

#include "mux/files.h"
#include "util/strlist.h"

/* Reads from the disk what making a mount point needs, so that a warm snapshot holds it. */
void orders_warm_up(void);

/* Returns NULL, or why it failed for the caller to free. */
char *order_carry_out(const struct files_order *order, const struct strlist *texts);

#endif
