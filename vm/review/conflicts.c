#include "vm/review/conflicts.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/fingerprint.h"
#include "vm/mounts/nodes.h"
#include "vm/mounts/originals.h"

static struct cow_base base_of(const struct change *change, const struct folder *folder,
			       const struct inventory *inventory, struct reads *reads)
{
	const struct listed *shadow = listed_find_above(&inventory->shadows, change->path);
	struct reading reading;

	/* A directory needs no shadow while it shows the host's names. */
	if (!shadow)
		return (struct cow_base){ S_ISDIR(change->new_mode) ? BASE_DIRECTORY
								    : BASE_UNKNOWN };
	if (streq(shadow->path, change->path))
		return shadow->base;

	/* The host had removed it, perhaps after the guest read it. */
	struct cow_base base = cow_base_below(&shadow->base);

	if (base.kind == BASE_ABSENT && !change->old_mode &&
	    reads_find(reads, folder->key, change->path, &reading) && !reading.only_applied)
		return reading.version;
	return base;
}

/* For changes that the store's version 1 has, which noted only a time. */
static bool has_changed_since(const struct cow_base *base, const struct change *change,
			      struct folder *folder, const struct inventory *inventory)
{
	if (S_ISDIR(change->old_mode))
		return false;
	if (!change->old_mode)
		return base->existed;

	/* A file keeps its ctime when it arrives with a directory. */
	return change->old_ctime > base->since ||
	       (!base->existed && listed_find(&inventory->shadows, change->path)) ||
	       folder_moved_at(folder, change->path) > base->since;
}

static bool only_adds_to(const struct cow_base *base, const struct change *change)
{
	if (!S_ISREG(change->new_mode) || change->size < change->old_size)
		return false;

	struct cow_base start = fingerprint_of_data(base->mode, change->data, change->old_size);

	return memcmp(start.digest, base->digest, sizeof(start.digest)) == 0;
}

static bool host_has(const struct cow_base *base, const struct change *change,
		     struct folder *folder)
{
	struct host_stat st;

	return folder_stat(folder, change->path, &st, &(struct err){ 0 }) &&
	       fingerprint_is_at(base, folder_parent(folder, change->path), path_name(change->path),
				 &st);
}

static bool is_conflict(const struct change *change, struct folder *folder,
			const struct inventory *inventory, struct reads *reads)
{
	/* Making a directory takes nothing from the host, and what is in it speaks for itself. */
	if (!change->old_mode && S_ISDIR(change->new_mode))
		return false;

	struct cow_base base = base_of(change, folder, inventory, reads);

	if (base.kind == BASE_BY_TIME) {
		struct reading reading;

		if (has_changed_since(&base, change, folder, inventory))
			return true;

		/* Such an agent lives on in a checkpoint, and its reads are noted like any. */
		if (S_ISDIR(change->old_mode) ||
		    !reads_find(reads, folder->key, change->path, &reading))
			return false;
		base = reading.version;
	}

	/* An apply that was cut short may have got as far as removing the directory. */
	if (base.kind == BASE_DIRECTORY && !change->old_mode)
		return false;
	return !host_has(&base, change, folder) ||
	       (base.kind == BASE_COPIED && !only_adds_to(&base, change));
}

/* A removal has no entry of its own if it is part of a directory's. */
static bool may_be_incomplete(const struct change *change, const struct inventory *inventory)
{
	const struct listed *entry = listed_find_above(&inventory->entries, change->path);

	return entry && entry->incomplete && !S_ISDIR(change->new_mode);
}

void changes_judge(struct changes *changes, struct folder *folder,
		   const struct inventory *inventory, struct reads *reads)
{
	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		if (!change_is_pending(change) || change->hold > HOLD_RUNS_CODE)
			continue;

		/* Nothing is ever written over a name that is taken. */
		change->conflict = is_conflict(change, folder, inventory, reads) &&
				   !folder_name_is_taken(folder, change->path);
		change->incomplete = may_be_incomplete(change, inventory);
	}
}

/* The guest has not seen the host's part of a merge, so its next change starts from its own. */
static struct reading agreed_version(const struct change *change)
{
	struct reading reading = { { change->new_mode ? BASE_UNKNOWN : BASE_ABSENT } };
	const char *data = change->merged ? change->guest_data : change->data;

	if (data) {
		reading.size = change->merged ? change->guest_size : change->size;
		reading.version = fingerprint_of_data(change->new_mode, data, reading.size);
		memcpy(reading.head, data, MIN(reading.size, sizeof(reading.head)));
	}
	return reading;
}

void changes_settle(const struct changes *changes, const struct folder *folder, struct reads *reads,
		    struct buf *agreed)
{
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (!change->agreed)
			continue;

		struct reading reading = agreed_version(change);

		listed_encode_agreed(agreed, change->path, change->stamp, &reading.version);
		if (change->merged)
			originals_add(reads_home(reads), change->guest_data, change->guest_size);

		struct reading before;
		bool is_known = reads_find(reads, folder->key, change->path, &before);

		/* Nobody sees the guest read its own copy, so it counts as read. */
		reading.only_applied = !is_known || before.only_applied;
		if (change->data || (!change->new_mode && is_known))
			reads_put(reads, folder->key, change->path, &reading);
	}
}
