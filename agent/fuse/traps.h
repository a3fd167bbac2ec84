/*
 * Some calls never reach a file system that could answer them rightly. A seccomp filter hands those
 * to the agent first. Only a VM whose mounts need it gets one, since each such call is slower.
 */
#ifndef ESQ_AGENT_FUSE_TRAPS_H
#define ESQ_AGENT_FUSE_TRAPS_H

#include "mux/files.h"

/*
 * For the programs that the agent starts from now on. A process can have one such filter, so only
 * the first call counts. It does nothing before Linux 5.19.
 */
void traps_set(enum files_traps wanted);

#endif
