/*
 * A command's process tree: all that it has started, even what has left its session and lost its
 * parent. They are known by a mark that children inherit, in the soft RLIMIT_LOCKS, which the
 * kernel does not enforce. A cgroup for each command would cost more than a small program's whole
 * run.
 */
#ifndef ESQ_AGENT_EXEC_TREE_H
#define ESQ_AGENT_EXEC_TREE_H

#include <sys/types.h>

#include "util/mem.h"

/* Never 0, which stands for no mark: nothing is in that tree. */
uint64_t tree_new_mark(void);

struct tree {
	uint64_t mark;
	pid_t session;
};

void tree_signal(struct tree tree, int signal);
bool tree_is_alive(struct tree tree);

#endif
