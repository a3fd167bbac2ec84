/* Being a sandbox's owner, for the commands that do so besides `esq serve`. */
#ifndef ESQ_CMD_SERVE_H
#define ESQ_CMD_SERVE_H

#include "serve/owner.h"
#include "vm/options.h"

/* From here on, SIGINT, SIGTERM and SIGHUP end the serving, or during a start the program. */
void serve_catch_signals(void);

/* Starts the VM and serves the owner's unix socket until a signal (true) or a failure. */
bool serve_without_port(struct owner *owner, const struct vm_options *options, struct err *err);

#endif
