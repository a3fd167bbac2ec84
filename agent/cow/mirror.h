/*
 * A tree of empty files in memory, in which each call raises the event that it is named for. Paths
 * are those in the hub. A failure is passed over, since it costs only an event.
 */
#ifndef ESQ_AGENT_COW_MIRROR_H
#define ESQ_AGENT_COW_MIRROR_H

#include <sys/types.h>

#include "util/mem.h"

#define MIRROR_DIR "/run/esq/watched"

/* A task calls this once it has removed things from an upper directory. See stand_ins.c. */
void mirror_ask_for_renewal(void);

/* Call once, before the others. */
bool mirror_open(dev_t *device);

/* For inotify_add_watch. The caller frees it. */
char *mirror_path(const char *path);

/* With the directories above it. */
void mirror_provide(const char *path, bool is_dir);

void mirror_create(const char *path, bool is_dir);
void mirror_remove(const char *path); /* with all below it */
void mirror_modify(const char *path);
void mirror_set_attributes(const char *path);
void mirror_close_writer(const char *path);

/* NULL stands for a place that nobody watches. */
void mirror_move(const char *from, const char *to, bool is_dir);

#endif
