/*
 * A sandbox's host mounts: the file server, and the thread that connects it to the guest's relay.
 * Any thread may call, except to create, attach and free.
 */
#ifndef ESQ_VM_MOUNTS_MOUNTS_H
#define ESQ_VM_MOUNTS_MOUNTS_H

#include "image/arch.h"
#include "util/json.h"
#include "vm/mounts/grants.h"

struct mounts;

/* Opens the directories, before any VM starts. With skip_missing, one that is gone is a warning. */
struct mounts *mounts_open(const struct mount_grants *grants, bool skip_missing, struct err *err);

/* The same for all that the options ask for. */
struct mounts *mounts_create(const struct mount_options *options, struct err *err);

/* Answers a guest whose programs may look at the hub before mounts_attach. Mounts nothing. */
bool mounts_serve(struct mounts *mounts, int port, struct err *err);

/* Mounts everything in a guest that has no mounts yet. Keeps its own copy of port. Blocks. */
bool mounts_attach(struct mounts *mounts, int port, struct err *err);

/* Lets requests come through the guest's memory (vm/qemu/guest_memory.h) where that works. Call
 * once. */
void mounts_use_memory(struct mounts *mounts, const struct arch *arch, pid_t qemu, int memory_file,
		       size_t pages);

/* Call when no other call is in progress; those end once QEMU has. Accepts NULL. */
void mounts_free(struct mounts *mounts);
DEFINE_AUTO(mounts_free, struct mounts *)

/* The guest path of the mount that was first at the start, or NULL. It outlasts an unmount. */
const char *mounts_default_cwd(const struct mounts *mounts);

/* Returns once the guest sees all that the host has written. Waits only if there is some. */
bool mounts_sync(struct mounts *mounts, struct err *err);

/* Adds an object for each mount to the array, as GET /mounts shows them. */
void mounts_describe(struct mounts *mounts, cJSON *array);

/* Whether the guest has a mount at that path or below it. */
bool mounts_any_within(struct mounts *mounts, const char *guest_dir);

/* Fills empty grants with what is mounted now. */
void mounts_copy_grants(struct mounts *mounts, struct mount_grants *grants);

/* Whether the guest can change the host's file at a tidy path with no link above its last name. */
bool mounts_can_write(struct mounts *mounts, const char *real_path);

/*
 * For work on a mount's folder from outside: returns a new descriptor of it, or -1, and fills in
 * the spec's name, host path and own_git_dir, and the patterns.
 */
int mounts_lend(struct mounts *mounts, const char *name, struct mount_spec *spec,
		struct globs *globs, struct err *err);

/* What the guest has read in copy-on-write mounts (vm/mounts/reads.h). It lasts as the mounts do.
 */
struct reads *mounts_reads(struct mounts *mounts);

/*
 * Mounts in the running guest. The specs are none, one, or one and its git directory. The patterns
 * apply to every mount.
 */
bool mounts_add(struct mounts *mounts, const struct mount_spec *specs, size_t count,
		const char *const *hide, const char *const *guest_only, struct err *err);

/* which is a name, a guest path or a host path. The guest loses access even if it is busy there. */
bool mounts_remove(struct mounts *mounts, const char *which, struct err *err);

/*
 * For a snapshot: mounts_park, pause the VM, mounts_save, resume the VM, mounts_resume.
 *
 * Parking writes shared mappings back and brings the port to rest between messages. The guest must
 * be running. Until mounts_resume, its file calls and mounts_sync wait. A failure leaves it
 * resumed.
 */
bool mounts_park(struct mounts *mounts, struct err *err);
void mounts_resume(struct mounts *mounts);

/* Appends the parked state, about 60 bytes for each file that the guest has in its caches. */
void mounts_save(struct mounts *mounts, struct buf *state);

/*
 * What the guest of that snapshot knows, under the grants of now: any other mount is gone before a
 * request is served, and the patterns of both hold. A directory that is gone is a warning, and
 * ESTALE in the guest.
 */
struct mounts *mounts_load(const struct buf *state, struct mounts *now, struct err *err);

/*
 * Serves the VM that was restored from it and is running, on a copy of its new port. Blocks until
 * the guest has dropped whatever the host changed or took away since, and mounted what is new.
 */
bool mounts_go_on(struct mounts *mounts, int port, struct err *err);

#endif
