#include "vm/review/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/guest/host_path.h"

#define JOURNAL_DIR "undo"
#define JOURNAL_VERSION 1
#define ENTRY_PREFIX "entry-"
#define RECORD_MAX (128 * KIB)
#define STEP_OVERHEAD 192 /* more than a step's record takes besides its path */

/* A stored format, which only grows. */
enum {
	RECORD_ORIGIN = 1,
	RECORD_STEP,
	RECORD_SKIPPED,
	RECORD_END,
	RECORD_OTHER_MODE,
};
enum {
	TAG_VERSION = 1,
	TAG_PATH,
	TAG_MOUNT,
	TAG_SANDBOX,
	TAG_CWD,
	TAG_TIME,
	TAG_IS_UNDO,
	TAG_OLD_MODE,
	TAG_OLD_UID,
	TAG_OLD_GID,
	TAG_OLD_SIZE, /* so many bytes of content follow the record */
	TAG_NEW_MODE,
	TAG_NEW_DIGEST,
	TAG_INDEX,
	TAG_OLD_MTIME,
	TAG_OLD_MTIME_NS,
};

static const char *own_text(struct entry *entry, const struct record *record, uint8_t tag)
{
	char *text = record_string(record, tag);

	if (text)
		strlist_add_owned(&entry->texts, text);
	return text;
}

static bool parse_origin(struct entry *entry, const struct record *record)
{
	struct origin *origin = &entry->origin;

	origin->folder = own_text(entry, record, TAG_PATH);
	origin->mount = own_text(entry, record, TAG_MOUNT);
	origin->sandbox = own_text(entry, record, TAG_SANDBOX);
	origin->cwd = own_text(entry, record, TAG_CWD);
	origin->time = (int64_t)(uint32_t)record_number(record, TAG_TIME);
	origin->is_undo = record_number(record, TAG_IS_UNDO);
	return origin->folder && *origin->folder == '/' && origin->mount;
}

static bool parse_step(struct entry *entry, const struct record *record, const char *data,
		       size_t len)
{
	AUTO(free) char *path = record_string(record, TAG_PATH);
	struct step step = {
		.old_mode = (uint32_t)record_number(record, TAG_OLD_MODE),
		.old_uid = (uint32_t)record_number(record, TAG_OLD_UID),
		.old_gid = (uint32_t)record_number(record, TAG_OLD_GID),
		.old_mtime = { (time_t)record_number(record, TAG_OLD_MTIME),
			       (long)(record_number(record, TAG_OLD_MTIME_NS) % NS_PER_S) },
		.old_data = data + entry->parsed,
		.old_size = record_number(record, TAG_OLD_SIZE),
		.written.mode = (uint32_t)record_number(record, TAG_NEW_MODE),
	};
	struct field digest;

	/* The host's own paths may be over the limits for a guest's. */
	if (!path || !tree_is_tidy(path, SIZE_MAX, SIZE_MAX) ||
	    step.old_size > len - entry->parsed ||
	    (entry->count && tree_compare(entry->steps[entry->count - 1].path, path) >= 0) ||
	    !record_find(record, TAG_NEW_DIGEST, &digest) ||
	    digest.size != sizeof(step.written.digest))
		return false;
	memcpy(step.written.digest, digest.data, digest.size);
	step.path = take_ptr(&path);
	if (entry->count == entry->capacity) {
		entry->capacity = 2 * entry->capacity + 16;
		entry->steps = xreallocarray(entry->steps, entry->capacity, sizeof(step));
	}
	entry->steps[entry->count++] = step;
	entry->parsed += step.old_size;
	return true;
}

bool entry_parse(struct entry *entry, const char *data, size_t len, struct err *err)
{
	struct record record;
	bool sound = record_parse(data, len, RECORD_MAX, &record) == PARSE_OK &&
		     record.type == RECORD_ORIGIN;

	if (sound && record_number(&record, TAG_VERSION) > JOURNAL_VERSION)
		return err_set(err, ERR_FAILED, "it is from a newer esq");
	sound = sound && parse_origin(entry, &record);
	while (sound && !entry->finished &&
	       record_parse(data + entry->parsed, len - entry->parsed, RECORD_MAX, &record) ==
		       PARSE_OK) {
		uint64_t index = record_number(&record, TAG_INDEX);

		entry->parsed += RECORD_HEADER_SIZE + record.size;
		entry->finished = record.type == RECORD_END;
		if (record.type == RECORD_STEP)
			sound = parse_step(entry, &record, data, len);
		else if (record.type == RECORD_SKIPPED && index < entry->count)
			entry->steps[index].skipped = true;
		else if (record.type == RECORD_OTHER_MODE && index < entry->count)
			entry->steps[index].written.mode =
				(uint32_t)record_number(&record, TAG_NEW_MODE);
	}
	return (sound && entry->count) || err_set(err, ERR_FAILED, "it is damaged");
}

bool entry_load(struct entry *entry, const char *path, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	off_t len = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	entry->mapped_len = len > 0 ? (size_t)len : 0;

	void *mapped =
		len > 0 ? mmap(NULL, entry->mapped_len, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;

	if (len < 0 || mapped == MAP_FAILED)
		return err_sys(err, errno, "cannot read %s", path);
	entry->mapped = mapped;
	if (entry_parse(entry, mapped ? mapped : "", entry->mapped_len, err))
		return true;
	err_wrap(err, "cannot read %s", path);
	return err_hint(err, "move that file away to reach the applies before it");
}

void entry_release(struct entry *entry)
{
	for (size_t i = 0; i < entry->count; i++)
		free(entry->steps[i].path);
	free(entry->steps);
	strlist_release(&entry->texts);
	if (entry->mapped)
		munmap(entry->mapped, entry->mapped_len);
	*entry = (struct entry){ 0 };
}

bool journal_list(const struct journal *journal, struct strlist *paths, struct err *err)
{
	return list_dir_paths(journal->dir, ENTRY_PREFIX, paths, err);
}

static void clear_drafts_of(const struct entry *entry)
{
	AUTO(folder_release) struct folder folder = FOLDER_INIT;
	AUTO(strlist_release) struct strlist beside = { 0 };

	folder.root = host_path_open_dir(entry->origin.folder);
	for (size_t i = 0; i < entry->count; i++) {
		const char *path = entry->steps[i].path;

		strlist_printf(&beside, "%.*s" APPLY_DRAFT, (int)(path_name(path) - path), path);
	}
	strlist_sort_unique(&beside);
	for (size_t i = 0; i < beside.count; i++)
		clear_drafts(folder_parent(&folder, beside.items[i]));
}

bool journal_open(struct journal *journal, const char *state, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(entry_release) struct entry newest = { 0 };

	journal->dir = path_join(state, JOURNAL_DIR);

	AUTO(free) char *lock = path_join(journal->dir, "lock");

	if (!make_dirs(journal->dir, err) || (journal->lock = lock_file(lock, LOCK_EX, err)) < 0 ||
	    !journal_list(journal, &paths, err))
		return false;
	if (paths.count && entry_load(&newest, paths.items[paths.count - 1], &(struct err){ 0 }) &&
	    !newest.finished)
		clear_drafts_of(&newest);
	return true;
}

void journal_close(struct journal *journal)
{
	close_fd(&journal->fd);
	close_fd(&journal->lock);
	free(take_ptr(&journal->dir));
	free(take_ptr(&journal->path));
}

static bool append(struct journal *journal, const struct buf *records)
{
	journal->size += records->len;
	return pwrite_all(journal->fd, records->data, records->len,
			  (off_t)(journal->size - records->len));
}

static bool add_origin(struct journal *journal)
{
	AUTO(buf_release) struct buf out = { 0 };
	const struct origin *origin = &journal->origin;
	size_t start = record_begin(&out, RECORD_ORIGIN);

	record_add_number(&out, TAG_VERSION, JOURNAL_VERSION);
	record_add_string(&out, TAG_PATH, origin->folder);
	record_add_string(&out, TAG_MOUNT, origin->mount);
	record_add_string(&out, TAG_SANDBOX, origin->sandbox);
	if (origin->cwd && strlen(origin->cwd) < RECORD_MAX / 2)
		record_add_string(&out, TAG_CWD, origin->cwd);
	record_add_number(&out, TAG_TIME, (uint64_t)origin->time);
	record_add_number(&out, TAG_IS_UNDO, origin->is_undo);
	record_end(&out, start);
	return append(journal, &out);
}

static void encode_step(struct buf *out, const struct change *change, const struct host_stat *old,
			uint64_t size)
{
	size_t start = record_begin(out, RECORD_STEP);

	record_add_string(out, TAG_PATH, change->path);
	record_add_number(out, TAG_OLD_MODE, change->kept.mode);
	record_add_number(out, TAG_OLD_UID, old->uid);
	record_add_number(out, TAG_OLD_GID, old->gid);
	record_add_number(out, TAG_OLD_MTIME, (uint64_t)old->mtime.tv_sec);
	record_add_number(out, TAG_OLD_MTIME_NS, (uint64_t)old->mtime.tv_nsec);
	record_add_number(out, TAG_OLD_SIZE, size);
	record_add_number(out, TAG_NEW_MODE, change->written.mode);
	record_add(out, TAG_NEW_DIGEST, change->written.digest, sizeof(change->written.digest));
	record_end(out, start);
}

static bool add_piece(const char *data, size_t len, void *context)
{
	struct journal *journal = context;

	journal->size += len;
	errno = EFBIG;
	return journal->size <= JOURNAL_MAX_BYTES &&
	       pwrite_sparse(journal->fd, data, len, (off_t)(journal->size - len));
}

/* The record is written again once the size is known, since the file may be changing. */
static bool add_step(struct journal *journal, struct change *change, struct folder *folder,
		     struct err *err)
{
	AUTO(buf_release) struct buf record = { 0 };
	uint64_t start = journal->size;
	struct host_stat old;

	if (!folder_stat(folder, change->path, &old, err))
		return false;
	change->written = version_of(change->new_mode, change->data, change->size);
	encode_step(&record, change, &old, 0);
	journal->size += record.len;
	if (old.mode && !version_read(folder_parent(folder, change->path), path_name(change->path),
				      &change->kept, add_piece, journal))
		return folder_fail(folder, "keep a copy of", change->path, err);

	uint64_t size = journal->size - start - record.len;

	buf_truncate(&record, 0);
	encode_step(&record, change, &old, size);
	return pwrite_all(journal->fd, record.data, record.len, (off_t)start) ||
	       err_sys(err, errno, "cannot write in %s", journal->dir);
}

static bool check_size(const struct changes *changes, struct err *err)
{
	uint64_t total = 0;

	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (change->due)
			total += STEP_OVERHEAD + strlen(change->path) +
				 (has_content(change->old_mode)
					  ? MIN(change->old_size, JOURNAL_MAX_BYTES)
					  : 0);
	}
	if (total <= JOURNAL_MAX_BYTES)
		return true;
	err_set(err, ERR_FAILED,
		"nothing was written: it would replace more than the %s that can be kept for an "
		"undo",
		format_size(JOURNAL_MAX_BYTES).text);
	return err_hint(err,
			"name paths after -- to take it in parts, or move the largest of those "
			"files away on the host");
}

static bool write_entry(struct journal *journal, struct changes *changes, struct folder *folder,
			struct err *err)
{
	if (!add_origin(journal))
		return err_sys(err, errno, "cannot write in %s", journal->dir);
	for (size_t i = 0; i < changes->count; i++)
		if (changes->items[i].due && !add_step(journal, &changes->items[i], folder, err))
			return false;
	return (ftruncate(journal->fd, (off_t)journal->size) == 0 && os_sync(journal->fd)) ||
	       err_sys(err, errno, "cannot write in %s", journal->dir);
}

bool journal_keep(struct journal *journal, struct changes *changes, struct folder *folder,
		  struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(free) char *draft = path_join(journal->dir, "draft");
	AUTO(free) char *state = path_parent(journal->dir);
	uint64_t last = 0;

	if (!check_size(changes, err) || !journal_list(journal, &paths, err))
		return false;
	for (size_t i = 0; i < paths.count; i++)
		parse_uint(path_name(paths.items[i]) + strlen(ENTRY_PREFIX), last, UINT32_MAX,
			   &last);

	AUTO(free) char *path = xasprintf("%s/" ENTRY_PREFIX "%010" PRIu64, journal->dir, last + 1);

	unlink(draft);
	if ((journal->fd = create_file(draft, err)) < 0 ||
	    !write_entry(journal, changes, folder, err) ||
	    (rename(draft, path) < 0 && !err_sys(err, errno, "cannot create %s", path))) {
		unlink(draft);
		return false;
	}
	journal->path = take_ptr(&path);
	return sync_path(journal->dir, err) && (paths.count || sync_path(state, err));
}

static void evict(const struct journal *journal)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	uint64_t total = 0;
	struct stat st;

	journal_list(journal, &paths, &(struct err){ 0 });
	for (size_t count = 1; count <= paths.count; count++) {
		const char *path = paths.items[paths.count - count];

		total += stat(path, &st) == 0 ? (uint64_t)st.st_size : 0;
		if ((count > JOURNAL_MAX_ENTRIES || total > JOURNAL_MAX_BYTES) &&
		    !streq(path, journal->path))
			unlink(path);
	}
}

/* If this never reaches the disk, an undo finds out by content what was written. */
void journal_finish(struct journal *journal, const struct changes *changes)
{
	AUTO(buf_release) struct buf out = { 0 };
	bool any_touched = false;

	for (size_t i = 0, index = 0; i < changes->count; index += changes->items[i++].due) {
		const struct change *change = &changes->items[i];

		any_touched |= change->touched;
		if (!change->due || (change->touched && change->written.mode == change->new_mode))
			continue;

		size_t start =
			record_begin(&out, change->touched ? RECORD_OTHER_MODE : RECORD_SKIPPED);

		record_add_number(&out, TAG_INDEX, index);
		record_add_number(&out, TAG_NEW_MODE, change->written.mode);
		record_end(&out, start);
	}
	record_end(&out, record_begin(&out, RECORD_END));
	if (!journal->path)
		return;
	if (!any_touched) {
		unlink(journal->path);
		return;
	}
	append(journal, &out);
	evict(journal);
}
