/* One of E2B's file calls. It runs as root: its user only decides the home, and who owns new files.
 */
#ifndef ESQ_AGENT_TASKS_ENVD_CALL_H
#define ESQ_AGENT_TASKS_ENVD_CALL_H

#include <sys/types.h>

#include "agent/tasks/envd/records.h"

struct envd_call {
	struct record request;
	uid_t uid;
	gid_t gid;
	char *home, *workdir;
	char *path; /* absolute */
	struct buf answers; /* sent at the end, unless the handler does it sooner */
};

typedef void envd_fn(struct envd_call *call);

envd_fn envd_stat, envd_list; /* entries.c */
envd_fn envd_make_directory, envd_move, envd_remove; /* tree.c */
envd_fn envd_read, envd_write; /* content.c */
envd_fn envd_watch, envd_add_watcher, envd_ask_watcher; /* watchers.c */

/* paths.c. The absolute path that a field stands for, which the caller frees. */
char *envd_path(const struct envd_call *call, const struct record *record, enum envd_tag tag);
char *envd_join(const char *directory, const char *name);
void envd_give_to_user(const struct envd_call *call, const char *path);
void envd_make_parents(const struct envd_call *call, char *path);
void envd_require_directory(const char *verb, const char *path);

/* entries.c. The first adds the fields of an entry to an open record, or none with errno set. */
bool envd_add_entry(struct buf *out, const char *path);
void envd_answer_entry(struct envd_call *call, const char *path);

/* metadata.c. The first adds fields to an open record; the second leaves only the request's. */
void envd_add_metadata(struct buf *out, const char *path);
void envd_set_metadata(const struct envd_call *call, const char *path);

#endif
