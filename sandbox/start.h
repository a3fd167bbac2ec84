/* The one way to start an owner in the background, for a directory that has a spec. */
#ifndef ESQ_SANDBOX_START_H
#define ESQ_SANDBOX_START_H

#include "sandbox/owner.h"

/* The program runs again with this as its first argument, and must then call serve/run_owner.h. */
#define OWNER_ARG "--be-owner"

/* See sandbox/ready.h. */
enum readiness {
	READY_NOT,
	READY_KEPT,
	READY_THROWAWAY,
};

/* What holds for one run alone. Zero is a plain start. All is borrowed. */
struct start_options {
	const char *name; /* NULL for an unnamed sandbox, of which nothing is kept */
	const char *checkpoint; /* to go on from */
	bool opens_port;
	uint16_t port; /* 0 for any */
	const char *const *allowed_users; /* of that port; may be NULL */
	const char *save; /* where to write the disk at the end, from save_target */
	bool compress;
	enum readiness ready;
	const char *rehearsal; /* of a ready one; may be NULL */
};

/* Blocks until the guest takes commands. Returns the owner's description, which the caller frees.
 */
cJSON *start_owner(const struct owner *owner, const struct start_options *options, struct err *err);

/* The same in two steps: owner_launch, and launch_await for the announcement that it runs. */
bool start_launch(const struct owner *owner, const struct start_options *options,
		  struct owner_launch *launch, struct err *err);
cJSON *start_await(struct owner_launch *launch, struct err *err);

/* For a process that may outlive the owners that it starts. Call it before any thread starts. */
void reap_owners(void);

/* The owner's side: reads the words after OWNER_ARG. The options borrow from them. */
bool start_options_parse(struct start_options *options, bool *debug, const char *const *words);

#endif
