/*
 * The process that holds a sandbox, as others find it: a directory with a lock, which is held for
 * as long as the process lives, a unix socket and, for one in the background, a log.
 */
#ifndef ESQ_SANDBOX_OWNER_H
#define ESQ_SANDBOX_OWNER_H

#include <sys/types.h>

#include "sandbox/spec.h"
#include "util/report.h"

#define OWNER_LOG "log"
#define OWNER_LOCK "lock"

struct owner {
	char *dir;
	char *socket;
	char *log;
	int lock;
	struct grants *grants; /* borrowed, while it runs the sandbox (sandbox/grants.h) */
	enum keep_ready keep_ready;
	struct stock *ready_forks; /* borrowed too; NULL if it keeps none (sandbox/fork.h) */
	struct strlist former_paths; /* which other threads may still hold after owner_move */
	int starter; /* in the background, a socket to whoever waits for the start; else -1 */
	int end_socket; /* see owner_admit_watchers; or -1 */
};

/* Makes the directory if need be and takes its lock. ERR_CONFLICT if it has a living owner. */
struct owner *owner_claim(const char *dir, struct err *err);

/*
 * Makes a folder of owners' directories, and returns a descriptor to hold while one is made or
 * swept there; or it could be swept between its making and its locking.
 */
int owner_guard(const char *folder, struct err *err);

/* Lets go of the lock and leaves the files. Accepts NULL. */
void owner_release(struct owner *owner);
DEFINE_AUTO(owner_release, struct owner *)

/* A listening socket, in place of any that a dead owner left; -1 on failure. */
int owner_listen(const struct owner *owner, struct err *err);

/* Sets a large log aside, before a start. */
void owner_rotate_log(const struct owner *owner);

/*
 * Runs esq with argv in a session of its own, hands the claim on to it, and blocks until it calls
 * owner_announce. Meanwhile what it reports is reported here, on this thread. Returns what it
 * announced, for the caller to free. The caller still releases its own copy of the claim.
 */
cJSON *owner_start_background(const struct owner *owner, const char *const *argv, struct err *err);

/* The same in steps. */
struct owner_launch {
	pid_t pid; /* -1 once it is waited for, or if it is no child of ours */
	int channel, log;
	off_t log_start;
};

#define LAUNCH_INIT ((struct owner_launch){ -1, -1, -1 })

/* Without a launch->channel it makes one. With one, the owner gets that instead. */
bool owner_launch(const struct owner *owner, const char *const *argv, struct owner_launch *launch,
		  struct err *err);

/* Blocks until the owner's next announcement. After a failure it has ended. */
cJSON *launch_await(struct owner_launch *launch, struct err *err);

/* Takes the order, for owner_await_order. */
bool launch_send(const struct owner_launch *launch, cJSON *order);

/* Leaves the process as it is. */
void owner_launch_release(struct owner_launch *launch);
#define auto_owner_launch_release owner_launch_release

/* The claim handed to this process, or NULL if it was not started so. Call it before any open. */
struct owner *owner_inherit(void);

/* For one whose channel is a listener: waits for a starter to connect, until the deadline. */
bool owner_accept_starter(struct owner *owner, int64_t deadline);

/*
 * Tells whoever waits that the sandbox is ready, or with a NULL description why it failed. False if
 * they have given up, and then nobody wants the sandbox. Does nothing in the foreground.
 */
bool owner_announce(struct owner *owner, const cJSON *description, const struct err *failure);

/* Before that: announces that it waits, and blocks for the starter's order. NULL if none comes. */
cJSON *owner_await_order(struct owner *owner);

/* Call once its directory has been renamed. */
void owner_move(struct owner *owner, const char *dir);

/* From now on owner_watch_end finds this owner. Call it before owner_listen. */
void owner_admit_watchers(struct owner *owner);

/* Tells the watchers how the shutdown went; failure may be NULL. */
void owner_announce_end(struct owner *owner, const struct reports *reports,
			const struct err *failure);

/* Marks the file as this process's until the result is closed. -1 and errno on failure. */
int owner_mark(const char *path);

/* For other processes: the one that has marked the file, if the result is above 0. */
pid_t owner_marked_by(const char *path);

/* Call before the socket closes for a shutdown, and close the result after it; it may be -1. */
int owner_mark_stopping(const struct owner *owner);

/* The rest is for other processes. */
bool owner_is_alive(const char *dir);

/* Waits for a living owner's socket to appear. -1, with ERR_NOT_RUNNING if there is no owner. */
int owner_connect(const char *dir, struct err *err);

/* Kills an owner that is shutting down, and so takes no requests. False if there is none. */
bool owner_cut_stop_short(const char *dir);

/* To wait on, or -1. Open it early: an unnamed owner unlinks it before its last work. */
int owner_open_lock(const char *dir);

/* False if the owner still lives at the deadline (util/clock.h). */
bool owner_wait_for_end(int lock, int64_t deadline);

/* A socket for owner_hear_end, to be opened before the owner is asked to stop; or -1. */
int owner_watch_end(const char *dir);

/* Once it has ended: reports what its shutdown reported, and fails if that failed. Accepts -1. */
bool owner_hear_end(int watch, struct err *err);

#endif
