/* What the tasks of a build share. Each is a process of its own, so a failure just ends it. */
#ifndef ESQ_AGENT_BUILD_WORK_H
#define ESQ_AGENT_BUILD_WORK_H

#include <sys/types.h>

#include "mux/pack/pack.h"

/* Unless result is at least 0, says "cannot ACTION PATH" and why, and exits. */
void work_check(long result, const char *action, const char *path);

/* From now on this process's mounts are its own. */
void work_own_mounts(void);

/* From now on it sees the disk alone, without what is mounted on it. */
void work_enter_disk(void);

/* The directory and its missing parents. Adds those that were made to made, unless it is NULL. */
void work_make_dirs(const char *path, struct strlist *made);

void work_list(const char *dir, struct strlist *names);

/* The path of the item in its directory, such as BUILD_INPUTS/0/3, or NULL if it was left out. */
char *work_find_item(const char *dir, bool *is_tree);

/* Removes the inputs of the step that has ended. */
void work_end_step(void);

#endif
