/* Bringing the mounts to rest for a snapshot, and going on from one. */
#include "vm/mounts/mounts_private.h"

#include "vm/mounts/changes.h"
#include "vm/mounts/held.h"

static bool park(struct files_port *port, struct err *err)
{
	struct fs *fs = port->fs;

	if (!mounts_flush(port, err))
		return false;
	fs_catch_up(fs);
	fs_order_awaited(fs, FILES_PARK, 0, NULL);
	port->quiet = true;
	if (!files_port_await(port, FILES_LANE_CACHE, err))
		return false;

	/* Every request has been read by now, and what it led to must not stay behind with us. */
	release_all_replies(fs);
	send_events(fs);
	files_close_writers(fs);
	fs_order_awaited(fs, FILES_QUIET, 0, NULL);
	return files_port_await(port, FILES_LANE_PORT, err);
}

static void resume(struct files_port *port)
{
	fs_order(port->fs, FILES_RESUME, 0, port->fs->last_token, NULL);
	port->quiet = false;
	files_port_flush(port);
}

bool mounts_park(struct mounts *mounts, struct err *err)
{
	if (park(&begin_change(mounts)->port, err)) {
		leave(mounts);
		return true;
	}
	resume(&mounts->port);
	end_change(mounts);
	return false;
}

void mounts_resume(struct mounts *mounts)
{
	resume(&enter(mounts)->port);
	end_change(mounts);
}

void mounts_save(struct mounts *mounts, struct buf *state)
{
	AUTO(leave) struct mounts *held = enter(mounts);

	fs_save(held->port.fs, state);
}

struct mounts *mounts_load(const struct buf *state, struct err *err)
{
	AUTO(fs_free) struct fs *fs = fs_new();

	fs_order(fs, FILES_NEW_HOST, 0, 0, NULL);
	fs_order(fs, FILES_RESUME, 0, 0, NULL);
	if (!fs_load(fs, state->data, state->len, err))
		return NULL;

	/* The guest may not have got to the end of the last server's orders. */
	fs->needs_sync = true;
	return mounts_new(take_ptr(&fs));
}

bool mounts_go_on(struct mounts *mounts, int port, struct err *err)
{
	return mounts_serve(mounts, port, err) && mounts_sync(mounts, err);
}
