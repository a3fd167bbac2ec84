/* The directories behind one copy-on-write mount (mux/cow.h). */
#ifndef ESQ_AGENT_COW_LAYERS_H
#define ESQ_AGENT_COW_LAYERS_H

#include <sys/stat.h>

#include "mux/cow.h"

#define COW_STORE_DIR "/var/lib/esq/cow"

/* In the run directory: the guest paths, each ending in NUL. */
#define COW_TARGETS "targets"

#define XATTR_OPAQUE "trusted.overlay.opaque"
#define XATTR_REDIRECT "trusted.overlay.redirect"

struct layers {
	int store, run;
	int upper, lower, view;
};

#define LAYERS_INIT ((struct layers){ -1, -1, -1, -1, -1 })

/* Sets errno. Close them after a failure too. */
bool layers_open(struct layers *layers, const char *key);

/* The same without lower and view, so that the host is not needed. */
bool layers_open_store(struct layers *layers, const char *key);

/* Keeps others from the shadows and from moving things in the upper directory, until the close. */
void layers_lock(const struct layers *layers);

void layers_close(struct layers *layers);
#define auto_layers_close layers_close

/* Makes the overlay look at both layers again, for every name that is not in use. */
void layers_refresh(const char *key);

/* The keys of the mounts that are there now. */
void layers_list_mounted(struct strlist *keys);

/* In these the empty path is the top. */
bool stat_in(int layer, const char *path, struct stat *st);
bool is_dir_in(int layer, const char *path);
int open_dir_in(int layer, const char *path);
bool list_in(int layer, const char *path, struct strlist *paths);
char *path_in(int layer, const char *path); /* for calls that take no descriptor */
bool has_xattr(int layer, const char *path, const char *name);

/* Whether this in the upper directory is a directory that still shows the host's names in it. */
bool is_merged_dir(int upper, const char *path, const struct stat *st);

static inline bool is_whiteout(const struct stat *st)
{
	return S_ISCHR(st->st_mode) && !st->st_rdev;
}

static inline uint64_t time_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

/* File times go in ticks, so only one that is over tells earlier changes from later ones. */
void wait_for_tick(void);

/* Whether path is top or lies below it. */
bool is_at_or_below(const char *path, const char *top);

/* Appends all that is left to read. */
bool read_to_end(int fd, struct buf *out);

#endif
