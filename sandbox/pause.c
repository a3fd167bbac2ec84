#include "sandbox/pause.h"

#include <sodium.h>

#include "sandbox/lifecycle.h"
#include "util/clock.h"
#include "util/files.h"
#include "vm/history.h"

/* It holds the checkpoint's tag. */
#define PAUSE_FILE "paused"

bool pause_sandbox(const struct client *client, struct err *err)
{
	AUTO(close) int lock = owner_open_lock(client->dir);
	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "POST", "/esq/v1/pause", NULL, err);

	return reply && (owner_wait_for_end(lock, now_ms() + CLIENT_STOP_WAIT_MS) ||
			 err_set(err, ERR_TIMEOUT, "the paused sandbox has not ended"));
}

char *pause_tag(const char *home)
{
	AUTO(free) char *path = path_join(home, PAUSE_FILE);
	AUTO(buf_release) struct buf tag = { 0 };
	struct err ignored;

	if (!read_file(path, KIB, &tag, &ignored))
		return NULL;

	/* The user may have deleted it, and then has the disk alone. */
	AUTO(free) char *dir = checkpoint_dir(home, buf_str(&tag), &ignored);

	return dir && path_exists(dir) ? buf_detach(&tag) : NULL;
}

bool pause_has_memory(const char *home)
{
	AUTO(free) char *tag = pause_tag(home);

	return tag != NULL;
}

bool pause_capture(struct vm *vm, const char *home, struct err *err)
{
	AUTO(free) char *path = path_join(home, PAUSE_FILE);
	AUTO(free) char *tag = xasprintf("pause-%08x", randombytes_random());

	if (!vm_halt_at_checkpoint(vm, tag, err))
		return false;
	if (write_file_atomic(path, tag, strlen(tag), 0600, err))
		return true;
	unlink(path);
	vm_go_on(vm);
	vm_delete_checkpoint(vm, tag, &(struct err){ 0 });
	return false;
}

bool pause_forget(struct vm *vm, const char *home, struct err *err)
{
	AUTO(free) char *path = path_join(home, PAUSE_FILE);
	AUTO(free) char *tag = pause_tag(home);

	if (!tag)
		return true;

	/* Before any new work, which a second start from that moment would undo. */
	if (!remove_tree(path, err) || !sync_path(home, err))
		return false;
	return vm ? vm_delete_checkpoint(vm, tag, err) : checkpoint_delete(home, tag, err);
}

/* A start that failed may have written to the disk since the checkpoint. */
bool pause_drop_memory(const struct client *client, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;

	if (!claim_if_stopped(client, &owner, err))
		return false;

	AUTO(free) char *tag = owner ? pause_tag(owner->dir) : NULL;
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		tag ? checkpoint_open(owner->dir, tag, err) : NULL;

	return !tag || (checkpoint && checkpoint_revert_disk(checkpoint, owner->dir, err) &&
			pause_forget(NULL, owner->dir, err));
}
