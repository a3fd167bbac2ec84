#include "vm/mounts/changes.h"

#include <limits.h>

#include "util/clock.h"
#include "util/text.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/own.h"

#define EVENTS_MAX 4096
#define EVENTS_MERGED_MAX 64
#define EVENT_DELAY_MS 20
#define SWEEP_REST_FACTOR 20

static void drop(struct fs *fs, enum files_order_type type, struct node *node)
{
	const struct node *parent = node_parent(node);

	node->overtaken = node->unsettled;
	fs_order(fs, type, node->id, parent ? parent->id : 0, NULL);
	if (node->share->spec.copy_on_write)
		doubts_notice_node(fs, node, type);
}

void drop_cached(struct fs *fs, struct node *node)
{
	drop(fs, node_is_dir(node) ? FILES_DROP_LISTING : FILES_DROP_CONTENT, node);
}

void notice_growth(struct fs *fs, struct node *node)
{
	if (!node->has_grown)
		buf_add(&fs->grown, &node->id, sizeof(node->id));
	node->has_grown = true;
	fs->events_at = MIN(fs->events_at, now_ms() + EVENT_DELAY_MS);
}

void refresh_grown(struct fs *fs)
{
	for (uint64_t id; fs->grown.len; buf_consume(&fs->grown, sizeof(id))) {
		memcpy(&id, fs->grown.data, sizeof(id));

		struct node *node = node_by_id(fs, id);
		AUTO(free) char *path = node ? node_path(node) : NULL;
		AUTO(free) char *in_hub = path ? xasprintf("%s%s", node->share->id, path) : NULL;

		if (node)
			node->has_grown = false;
		if (in_hub && strlen(in_hub) < GUEST_PATH_MAX)
			fs_order(fs, FILES_REFRESH, 0, 0, STRINGS(in_hub));
	}
}

/* Pages move along with a directory, and reading them in their new place must be noticed. */
static void drop_pages_below(struct fs *fs, const struct node *dir)
{
	for (struct name *name = LIST_FIRST(&dir->children); name; name = LIST_NEXT(name, in_dir)) {
		if (node_is_dir(name->node))
			drop_pages_below(fs, name->node);
		else if (reading_is_known(fs, name->node))
			drop_cached(fs, name->node);
	}
}

void drop_name(struct fs *fs, struct node *dir, const char *text)
{
	name_dispute(fs, dir, text);
	fs->events_at = MIN(fs->events_at, now_ms() + EVENT_DELAY_MS);
	fs_order(fs, FILES_DROP_NAME, dir->id, 0, STRINGS(text));
	if (!dir->share->spec.copy_on_write)
		return;

	const struct name *name = name_find(fs, dir, text);

	doubts_notice_name(fs, dir, text);
	if (name)
		drop_pages_below(fs, name->node);
}

struct queued_event {
	uint64_t dir;
	unsigned events;
};

/* Writes join the latest event for their file, if that is a recent one. */
static bool merge_event(struct fs *fs, const char *path, unsigned events)
{
	struct queued_event *queued = (void *)fs->event_kinds.data;

	for (size_t i = fs->events.count; i-- && fs->events.count - i <= EVENTS_MERGED_MAX;) {
		if (!streq(fs->events.items[i], path))
			continue;
		if ((events | queued[i].events) & FILES_EVENT_REMOVED ||
		    events & FILES_EVENT_CREATED)
			return false;
		queued[i].events |= events;
		return true;
	}
	return false;
}

static void queue_event(struct fs *fs, const struct node *dir, const char *text, unsigned events)
{
	AUTO(free) char *above = node_path(dir);
	AUTO(free) char *path = above ? xasprintf("%s%s/%s", dir->share->id, above, text) : NULL;

	if (!path || strlen(path) >= GUEST_PATH_MAX || merge_event(fs, path, events))
		return;
	strlist_add(&fs->events, path);
	buf_add(&fs->event_kinds, &(struct queued_event){ dir->id, events },
		sizeof(struct queued_event));
	if (fs->events.count >= EVENTS_MAX)
		send_events(fs);
	else if (fs->events_at == NO_DEADLINE)
		fs->events_at = now_ms() + EVENT_DELAY_MS;
}

void send_events(struct fs *fs)
{
	const struct queued_event *queued = (const void *)fs->event_kinds.data;

	refresh_grown(fs);
	fs_ask_to_confirm(fs);
	for (size_t i = 0; i < fs->events.count; i++)
		fs_order(fs, FILES_RAISE_EVENT, queued[i].dir, queued[i].events,
			 STRINGS(fs->events.items[i]));
	strlist_release(&fs->events);
	buf_release(&fs->event_kinds);
	fs->events_at = NO_DEADLINE;
}

void notice_stat(struct fs *fs, struct node *node, const struct host_stat *st)
{
	/* A directory keeps its old stamp until the names in it have been checked. */
	if (node_is_dir(node))
		return;
	if (node_stamp_differs(node, st)) {
		drop_cached(fs, node);
		if (st->size > node->stamp.size)
			notice_growth(fs, node);
		node_stamp(node, st);
	}

	/* A write through another name raises no event in this directory. */
	if (st->nlink > 1 && node_parent(node))
		poll_dir(fs, node_parent(node));
}

/* Has the next look at a file find it changed, however coarse its times are. */
static void distrust(struct node *node)
{
	if (!node_is_dir(node))
		node->stamp.ctime = 0;
}

/* The host has taken a name away. A program that runs from the file keeps its pages. */
static void lose_name(struct fs *fs, struct name *name)
{
	struct node *dir = name->dir;
	struct node *node = name->node;
	struct host_stat st;

	drop_name(fs, dir, name->text);
	drop(fs, node_is_dir(node) ? FILES_DROP_LISTING : FILES_DROP_ATTRIBUTES, node);
	name_remove(fs, name);
	distrust(node);
	if (!node_is_dir(node) && node_parent(node))
		mark_unchecked(fs, node_parent(node));
	if (node_is_dir(node))
		files_close_linked(fs);
	else if (node->fd >= 0 && host_stat(node->fd, "", &st) && st.nlink)
		file_close(fs, node);
	node_forget(fs, dir, 0);
}

bool notice_name(const struct dir *dir, const char *text, struct node *node)
{
	struct fs *fs = dir->fs;
	struct name *old = name_find(fs, dir->node, text);

	if (old && old->node == node)
		return true;
	if (old)
		lose_name(fs, old);
	if (!node || node_contains(node, dir->node))
		return !node;
	if (node_is_dir(node) && !LIST_EMPTY(&node->names))
		lose_name(fs, LIST_FIRST(&node->names));

	/* In its new place, other names below it may be hidden. */
	if (!LIST_EMPTY(&node->children) && fs->globs.depend_on_place[GLOB_HIDE]) {
		fs->changes_lost = true;
		fs->sweep_at = now_ms();
	}
	name_add(fs, dir->node, text, node);
	return true;
}

enum suspicion {
	SUSPECT_NOTHING, /* believe the stamp */
	SUSPECT_FRESH, /* believe it unless it is fresh */
	SUSPECT_ATTRIBUTES,
	SUSPECT_CONTENT,
};

/* Returns whether the file has surely changed. */
static bool check_node(struct fs *fs, struct node *node, const struct host_stat *st,
		       enum suspicion suspicion)
{
	bool differs = node_stamp_differs(node, st);

	if (node_is_dir(node)) {
		if (suspicion >= SUSPECT_ATTRIBUTES)
			drop(fs, FILES_DROP_ATTRIBUTES, node);
		return false;
	}
	if (!differs && (suspicion >= SUSPECT_ATTRIBUTES ||
			 (suspicion == SUSPECT_FRESH && node->stamp_is_fresh))) {
		drop_cached(fs, node);
		node_stamp(node, st);
	}
	notice_stat(fs, node, st);
	return differs;
}

/* What a watch has reported may be out of date. `now` is NULL if the name is gone. */
static void tell_watchers(const struct dir *dir, const char *name, unsigned events,
			  const struct host_stat *now)
{
	if (events & FILES_EVENT_REMOVED && dir_judge(dir, name) == GLOB_NONE) {
		queue_event(dir->fs, dir->node, name,
			    events & (FILES_EVENT_REMOVED | FILES_EVENT_DIRECTORY));
		events = FILES_EVENT_CREATED | FILES_EVENT_MODIFIED | FILES_EVENT_WRITTEN;
	}
	if (!now)
		return;
	events &= FILES_EVENT_CREATED | FILES_EVENT_MODIFIED |
		  (S_ISREG(now->mode) ? FILES_EVENT_WRITTEN : 0);
	if (events)
		queue_event(dir->fs, dir->node, name,
			    events | (S_ISDIR(now->mode) ? FILES_EVENT_DIRECTORY : 0));
}

/* For a change that no watch has reported. */
static unsigned guess_events(const struct node *old, bool exists)
{
	if (!exists && old)
		return FILES_EVENT_REMOVED | (node_is_dir(old) ? FILES_EVENT_DIRECTORY : 0);
	return (old ? 0 : FILES_EVENT_CREATED) | FILES_EVENT_MODIFIED | FILES_EVENT_WRITTEN;
}

/* Brings what the guest knows of one name up to date. `events` is 0 unless a watch gave them. */
static void check_name(const struct dir *dir, const char *name, enum suspicion suspicion,
		       unsigned events)
{
	struct fs *fs = dir->fs;
	const struct name *old = name_find(fs, dir->node, name);
	const struct node *old_node = old ? old->node : NULL;
	struct host_stat st;

	if (old_node && old_node->guest_only)
		return;

	int error = dir_stat(dir, name, &st);
	struct node *node = error ? NULL : node_by_stat(fs, dir->node->share, &st);
	bool changed = suspicion >= SUSPECT_ATTRIBUTES || (old && old_node != node);
	unsigned guessed = guess_events(old_node, !error);

	if (!old && !error && name_may_seem_absent(fs, dir->node, name))
		drop_name(fs, dir->node, name);
	notice_name(dir, name, old || nodes_have_room(fs) ? node : NULL);
	if (node)
		watch_file(dir, name, node, &st);
	if (node && check_node(fs, node, &st, suspicion))
		changed = true;
	if (changed || events)
		tell_watchers(dir, name, events ? events : guessed, error ? NULL : &st);
}

/* Whether a name, or the directory itself, is just as the guest's own request left it. */
static bool is_as_known(const struct dir *dir, const char *text, enum host_change change)
{
	const struct name *name = name_find(dir->fs, dir->node, text);
	struct host_stat st;

	if (!*text)
		return !node_stamp_differs(dir->node, &dir->st);
	if (dir_stat(dir, text, &st))
		return !name && change == CHANGED_NAME_REMOVED;
	return name && node_is(dir->fs, name->node, &st) &&
	       (change != CHANGED_ATTRIBUTES || !node_stamp_differs(name->node, &st));
}

static void check_own_stamp(const struct dir *dir)
{
	drop_cached(dir->fs, dir->node);
	listing_drop(dir->fs, dir->node);
	node_stamp(dir->node, &dir->st);
}

/* The directory has moved or gone, and the event that says so is still to come. */
static void drop_blindly(struct fs *fs, struct node *dir, const char *text)
{
	const struct name *name = name_find(fs, dir, text);

	if (name && name->node->guest_only)
		return;
	if (name)
		drop_cached(fs, name->node);
	if (*text)
		drop_name(fs, dir, text);
}

/* The file, if the guest knows it and it was not the server that closed it. */
static struct node *closed_by_host(const struct fs *fs, const struct node *dir, const char *text)
{
	const struct name *name = name_find(fs, dir, text);

	if (!name || node_is_dir(name->node))
		return NULL;

	bool by_host = !name->node->closed_writer;

	name->node->closed_writer = false;
	return by_host ? name->node : NULL;
}

static bool guest_is_behind(const struct fs *fs)
{
	return fs_awaits(fs, FILES_LANE_CACHE) &&
	       fs->last_token - fs->acknowledged[FILES_LANE_CACHE] > FS_ORDERS_AHEAD_MAX;
}

/* The host is far quicker than the guest, and a command waits for all the orders before it. */
static void leave_to_sweep(struct fs *fs, struct node *dir, const char *text)
{
	const struct name *name = name_find(fs, dir, text);

	if (name)
		distrust(name->node);
	dir->stamp_is_fresh = true;
	dir->flooded = true;
	mark_unchecked(fs, dir);
}

/* A write through a link that has come and gone leaves no other trace. */
static void follow_file_change(struct fs *fs, struct node *file, enum host_change change)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	bool is_echo = file->id == fs->own.attributes_of;

	if (change == CHANGED_WATCH_ENDED)
		unwatch(fs, file);
	if (change != CHANGED_ATTRIBUTES || LIST_EMPTY(&file->names))
		return;
	if (guest_is_behind(fs) || place_find(&place, fs, file) || !place.name) {
		distrust(file);
		mark_unchecked(fs, node_parent(file));
		return;
	}
	check_node(fs, file, &place.st, is_echo ? SUSPECT_NOTHING : SUSPECT_ATTRIBUTES);
}

static bool has_no_content(const struct fs *fs, const struct node *dir, const char *text)
{
	const struct name *name = name_find(fs, dir, text);

	return !*text || (name && !S_ISREG(name->node->identity.type));
}

static void follow_change(struct fs *fs, struct node *node, enum host_change change,
			  const char *name, unsigned events)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;

	if (change == CHANGED_WATCH_ENDED) {
		unwatch(fs, node);
		poll_dir(fs, node);
		return;
	}

	/* Setting only the modification time, as tar does, raises the event of a write. */
	if (change == CHANGED_CONTENT && has_no_content(fs, node, name))
		change = CHANGED_ATTRIBUTES;

	/* A write through a mapping raises no event, and only a page's first changes the stamp. */
	struct node *closed = change == CHANGED_MAYBE ? closed_by_host(fs, node, name) : NULL;
	bool is_echo = own_is_echo(fs, node, change, name);

	if (is_echo && change == CHANGED_CONTENT)
		return;

	/* The guest is not to have the lock before it has heard of all that its holder did. */
	if (!is_echo && change == CHANGED_NAME_REMOVED && is_lock_name(name) &&
	    !node->share->spec.read_only && !node->share->spec.copy_on_write)
		drop_name(fs, node, name);
	if (node->flooded || guest_is_behind(fs)) {
		leave_to_sweep(fs, node, name);
		return;
	}
	if (closed)
		drop_cached(fs, closed);
	if (dir_open(&dir, fs, node)) {
		drop_blindly(fs, node, name);
		drop_cached(fs, node);
		mark_unchecked(fs, node);
		return;
	}
	if (is_echo && is_as_known(&dir, name, change))
		return;
	if (is_echo || (change == CHANGED_MAYBE && !closed && name_find(fs, node, name)))
		events = 0;
	if (*name)
		check_name(&dir, name,
			   change == CHANGED_MAYBE        ? SUSPECT_NOTHING
			   : change == CHANGED_ATTRIBUTES ? SUSPECT_ATTRIBUTES
							  : SUSPECT_CONTENT,
			   events);
	if (!*name || change == CHANGED_NAME_ADDED || change == CHANGED_NAME_REMOVED) {
		if (needs_full_sweep(node) || fs->changes_lost)
			drop_cached(fs, node);
		else
			check_own_stamp(&dir);
	}
}

static void on_change(void *context, int watch, enum host_change change, const char *name,
		      unsigned events)
{
	struct fs *fs = context;
	uint64_t ids[MOUNTS_MAX];
	size_t count = 0;

	if (change == CHANGED_UNKNOWN) {
		fs->changes_lost = true;
		fs->sweep_at = MIN(fs->sweep_at, now_ms() + SWEEP_INTERVAL_MS);
		return;
	}
	for (struct table_entry *entry = table_find(&fs->by_watch, (uint64_t)watch);
	     entry && count < ARRAY_SIZE(ids); entry = table_find_next(entry))
		ids[count++] = OWNER_OF(entry, struct node, by_watch)->id;
	for (size_t i = 0; i < count; i++) {
		struct node *node = node_by_id(fs, ids[i]);

		if (node && node_is_dir(node))
			follow_change(fs, node, change, name, events);
		else if (node)
			follow_file_change(fs, node, change);
	}
}

void fs_read_changes(struct fs *fs)
{
	if (fs->watcher < 0)
		return;
	fs->changes_read_ns = clock_ns(CLOCK_REALTIME);
	host_read_changes(fs->watcher, on_change, fs);
}

/* New names matter if the guest thinks them absent, or if they lead to a file that it knows. */
static void check_new_names(const struct dir *dir)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	dir_read(dir, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct host_stat st;

		if (name_find(dir->fs, dir->node, names.items[i]) ||
		    dir_stat(dir, names.items[i], &st))
			continue;
		check_name(dir, names.items[i],
			   timespec_ns(st.ctime) > dir->node->stamp.ctime ? SUSPECT_CONTENT
									  : SUSPECT_NOTHING,
			   0);
	}
}

/* Returns whether any has several links. */
static bool check_known_names(const struct dir *dir, bool all)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	bool has_hard_links = false;

	/* From copies, since checking one name can remove another. */
	for (struct name *name = LIST_FIRST(&dir->node->children); name;
	     name = LIST_NEXT(name, in_dir)) {
		bool is_hard_link = !node_is_dir(name->node) && name->node->stamp.nlink > 1;

		if (all || is_hard_link)
			strlist_add(&names, name->text);
		has_hard_links |= is_hard_link;
	}
	for (size_t i = 0; i < names.count; i++)
		check_name(dir, names.items[i], SUSPECT_FRESH, 0);
	return has_hard_links;
}

static void drop_unreachable(struct fs *fs, struct node *dir)
{
	/* No real file has this mode. It says that this was done, until dir_open succeeds. */
	if (!dir->stamp.mode)
		return;
	dir->stamp.mode = 0;
	drop_cached(fs, dir);
	for (struct name *name = LIST_FIRST(&dir->children); name; name = LIST_NEXT(name, in_dir))
		drop_blindly(fs, dir, name->text);
}

static void sweep_dir(struct fs *fs, struct node *node)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	bool all = needs_full_sweep(node);

	node->flooded = false;
	if (dir_open(&dir, fs, node)) {
		drop_unreachable(fs, node);
		return;
	}
	stop_polling(node);
	node->unchecked = false;
	if (node->watch < 0) {
		watch_dir(fs, node, dir.fd);
		host_stat(dir.fd, "", &dir.st);
	}
	if (check_known_names(&dir, all))
		poll_dir(fs, node);
	if (all && (node->stamp_is_fresh || node_stamp_differs(node, &dir.st))) {
		check_new_names(&dir);
		check_own_stamp(&dir);
	}
}

static void sweep_once(struct fs *fs, bool with_hard_links, bool unchecked_only)
{
	AUTO(buf_release) struct buf ids = { 0 };

	for (struct node *dir = LIST_FIRST(&fs->polled); dir; dir = LIST_NEXT(dir, in_polled))
		if (unchecked_only ? dir->unchecked : with_hard_links || needs_full_sweep(dir))
			buf_add(&ids, &dir->id, sizeof(dir->id));
	for (size_t at = 0; at < ids.len; at += sizeof(uint64_t)) {
		uint64_t id;

		memcpy(&id, ids.data + at, sizeof(id));

		struct node *dir = node_by_id(fs, id);

		if (dir) {
			dir->unchecked = needs_full_sweep(dir);
			sweep_dir(fs, dir);
		}
	}
}

static void sweep(struct fs *fs, bool with_hard_links)
{
	int64_t start = now_ms();

	/* The guest is not reading, so try later. */
	fs->sweep_at = start + SWEEP_INTERVAL_MS;
	if (fs->out.len > 2 * FS_BACKLOG_MAX)
		return;
	if (fs->changes_lost) {
		fs->changes_lost = false;
		for (struct node *node = TAILQ_FIRST(&fs->nodes); node;
		     node = TAILQ_NEXT(node, all))
			if (node_is_dir(node) && !node->guest_only)
				mark_unchecked(fs, node);
	}
	sweep_once(fs, with_hard_links, false);

	/* A renamed directory can be reached again once its new parent has been swept. */
	sweep_once(fs, with_hard_links, true);

	int64_t rest = MAX(SWEEP_INTERVAL_MS, (now_ms() - start) * SWEEP_REST_FACTOR);

	fs->sweep_at = LIST_EMPTY(&fs->polled) && !fs->changes_lost ? NO_DEADLINE : now_ms() + rest;
}

void sweep_polled(struct fs *fs)
{
	sweep(fs, true);
}

void sweep_unwatched(struct fs *fs)
{
	sweep(fs, false);
}

void sweep_between_commands(struct fs *fs)
{
	if (guest_is_behind(fs))
		fs->sweep_at = now_ms() + SWEEP_INTERVAL_MS;
	else
		sweep_unwatched(fs);
}
