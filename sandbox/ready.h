/*
 * Ready owners. Each has started ahead of need, in a directory of the state's "ready" folder, and
 * holds a paused VM (vm/snapshot/ready.h). On its order it reads a spec, and starts as any owner.
 *
 * A kept one becomes a named sandbox, and until then ends with the process that keeps it. A
 * throwaway one waits for the next `esq exec` like the one that left it, and ends with that.
 */
#ifndef ESQ_SANDBOX_READY_H
#define ESQ_SANDBOX_READY_H

#include "sandbox/client.h"
#include "sandbox/spec.h"
#include "sandbox/start.h"

#define READY_THROWAWAYS_MAX 4

struct ready_owner;

/* Gives the empty directory home the image that a sandbox needs, and any checkpoint. */
typedef bool ready_fill_fn(const char *home, const void *source, struct err *err);

/* The part of a spec that a ready VM depends on. It has no grant, only a proxy or none. */
struct sandbox_spec ready_spec_of(const struct sandbox_spec *spec);

/* Blocks until it is ready. Of the options, only the checkpoint and the rehearsal count. */
struct ready_owner *ready_owner_make(const struct sandbox_spec *spec, struct start_options options,
				     const char *purpose, ready_fill_fn *fill, const void *source);

/* Ends it, unless it has become a sandbox. Accepts NULL. */
void ready_owner_free(struct ready_owner *ready);
DEFINE_AUTO(ready_owner_free, struct ready_owner *)

/* The same, for a struct stock_maker. */
void ready_owner_drop(void *ready);

/* Puts its directory in the place of a new sandbox's, which is empty. False changes nothing. */
bool ready_owner_move_in(struct ready_owner *ready, struct owner *claim);

/* Once the spec is written there: as start_owner. After a failure that can still be called. */
cJSON *ready_owner_start(struct ready_owner *ready, const struct owner *claim);

/* All of that for a new name. After a failure there is no sandbox. */
bool ready_owner_become(struct ready_owner *ready, const char *name,
			const struct sandbox_spec *spec);

/* Leaves one behind for a later ready_throwaway_take, unless there is one or there are too many. */
void ready_throwaway_leave(const struct sandbox_spec *spec);

/* Starts one with that spec, our directory and our variables. It ends once *line is closed. */
struct client *ready_throwaway_take(struct sandbox_spec *spec, int *line);

/* The owner's side. Blocks until it is taken, and follows the order. False if nobody wants it. */
bool ready_await_taker(struct owner *owner, struct start_options *options);

/* Removes what ended ones have left. */
void ready_sweep(void);

/* {"for", "path"} of each ready VM, those for reverts too. The caller frees the array. */
cJSON *ready_list(void);

#endif
