#include "image/portable/parts.h"

#include "image/memory.h"
#include "image/portable/manifest.h"
#include "image/unpack.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/report.h"
#include "util/text.h"
#include "util/thread.h"

#define THREADS 8

/* Data that does not compress grows a little. */
#define MAX_STORED_BYTES (PART_BYTES + 64 * KIB)

struct part *parts_add_file(struct parts *parts, int fd, uint64_t size)
{
	size_t first = parts->count;

	parts->items =
		xreallocarray(parts->items, first + size / PART_BYTES + 1, sizeof(*parts->items));
	for (uint64_t offset = 0; offset < size; offset += PART_BYTES)
		parts->items[parts->count++] =
			(struct part){ fd, offset, MIN(PART_BYTES, size - offset) };
	return &parts->items[first];
}

struct portable_totals parts_total(const struct parts *parts)
{
	struct portable_totals totals = { 0 };

	for (size_t i = 0; i < parts->count; i++) {
		totals.parts += *parts->items[i].name.hex != '\0';
		totals.moved_parts += parts->items[i].moved_bytes > 0;
		totals.moved_bytes += parts->items[i].moved_bytes;
	}
	return totals;
}

struct crew {
	struct parts *parts;
	const char *progress;
	part_work_fn *work;
	void *context;
	pthread_mutex_t mutex; /* for the rest */
	size_t next;
	uint64_t done_bytes, total_bytes;
	struct err failure;
};

static void *work_until_done(void *context)
{
	struct crew *crew = context;
	AUTO(free) char *content = xmalloc(PART_BYTES);

	pthread_mutex_lock(&crew->mutex);
	while (!crew->failure.kind && crew->next < crew->parts->count) {
		struct part *part = &crew->parts->items[crew->next++];
		struct err failure = { 0 };

		pthread_mutex_unlock(&crew->mutex);
		bool done = crew->work(part, content, crew->context, &failure);
		pthread_mutex_lock(&crew->mutex);

		if (!done && !crew->failure.kind)
			crew->failure = failure;
		if (*part->name.hex && crew->total_bytes)
			report_progress(crew->progress, crew->done_bytes += part->len,
					crew->total_bytes);
	}
	pthread_mutex_unlock(&crew->mutex);
	return NULL;
}

bool parts_work(struct parts *parts, const char *progress, part_work_fn *work, void *context,
		struct err *err)
{
	struct crew crew = { parts, progress, work, context, PTHREAD_MUTEX_INITIALIZER };
	pthread_t helpers[THREADS - 1];
	size_t started = 0;

	for (size_t i = 0; progress && i < parts->count; i++)
		crew.total_bytes += *parts->items[i].name.hex ? parts->items[i].len : 0;
	while (started < ARRAY_SIZE(helpers) &&
	       thread_create(&helpers[started], work_until_done, &crew, &(struct err){ 0 }))
		started++;
	work_until_done(&crew);
	while (started)
		pthread_join(helpers[--started], NULL);
	if (progress)
		report_progress(NULL, 0, 0);
	if (crew.failure.kind)
		*err = crew.failure;
	return !crew.failure.kind;
}

static bool name_content(struct part *part, const char *content, struct err *err)
{
	part->data_bytes = 0;
	*part->name.hex = '\0';
	for (size_t at = 0; at < part->len; at += MEMORY_PAGE) {
		size_t len = MIN(MEMORY_PAGE, part->len - at);

		part->data_bytes += is_all_zero(content + at, len) ? 0 : len;
	}
	return !part->data_bytes || sha256_large(content, part->len, &part->name, err);
}

bool part_read(struct part *part, char *content, struct err *err)
{
	off_t data = (off_t)part->offset, hole;

	if (!next_data(part->fd, data + (off_t)part->len, &data, &hole)) {
		part->data_bytes = 0;
		*part->name.hex = '\0';
		return true;
	}
	errno = EIO;
	if (pread(part->fd, content, part->len, (off_t)part->offset) != (ssize_t)part->len)
		return err_sys(err, errno, "cannot read a checkpoint's file");
	return name_content(part, content, err);
}

char *part_key(const char *name)
{
	return xasprintf(PARTS_FOLDER "/%s", name);
}

static bool compress_part(const char *content, size_t len, char *out, size_t *out_len,
			  struct err *err)
{
	if (!lazy_load(LAZY_ARCHIVE, err))
		return false;

	AUTO(archive_write_free) struct archive *writer = archive_write_new();
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();

	archive_entry_set_filetype(entry, AE_IFREG);
	archive_write_set_format_raw(writer);
	archive_write_set_bytes_per_block(writer, 0);
	if (archive_write_add_filter_zstd(writer) != ARCHIVE_OK)
		return err_set(err, ERR_FAILED, "this host's libarchive lacks zstd");
	return (archive_write_open_memory(writer, out, MAX_STORED_BYTES, out_len) == ARCHIVE_OK &&
		archive_write_header(writer, entry) == ARCHIVE_OK &&
		archive_write_data(writer, content, len) == (la_ssize_t)len &&
		archive_write_close(writer) == ARCHIVE_OK) ||
	       err_set(err, ERR_FAILED, "libarchive cannot compress a part");
}

bool part_store(struct objects *objects, struct part *part, const char *content, struct err *err)
{
	AUTO(free) char *key = part_key(part->name.hex);
	AUTO(free) char *stored = xmalloc(MAX_STORED_BYTES);

	return compress_part(content, part->len, stored, &part->moved_bytes, err) &&
	       objects_put(objects, key, stored, part->moved_bytes, err);
}

/*
 * libarchive unpacks again for as long as the result looks compressed, and a guest's file may well
 * start a part. So the one filter is set, and none is guessed.
 */
static ssize_t unpack_part(const struct buf *stored, char *content, size_t room)
{
	AUTO(archive_read_free) struct archive *reader = archive_read_new();
	struct archive_entry *entry;
	ssize_t len = -1;
	char more;

	bool is_whole =
		archive_read_support_format_raw(reader) == ARCHIVE_OK &&
		archive_read_append_filter(reader, ARCHIVE_FILTER_ZSTD) == ARCHIVE_OK &&
		archive_read_open_memory(reader, buf_str(stored), stored->len) == ARCHIVE_OK &&
		archive_read_next_header(reader, &entry) == ARCHIVE_OK &&
		(len = archive_read_data(reader, content, room)) > 0 &&
		archive_read_data(reader, &more, 1) == 0;

	return is_whole ? len : -1;
}

bool part_check(const char *name, const struct buf *stored, struct err *err)
{
	if (!lazy_load(LAZY_ARCHIVE, err))
		return false;

	AUTO(free) char *content = xmalloc(PART_BYTES);
	ssize_t len =
		stored->len <= MAX_STORED_BYTES ? unpack_part(stored, content, PART_BYTES) : -1;
	struct sha256 digest;

	return (len > 0 && sha256_large(content, (size_t)len, &digest, err) &&
		streq(digest.hex, name)) ||
	       err_set(err, ERR_INVALID, "the part does not fit its name");
}

bool part_fetch(struct objects *objects, struct part *part, char *content, struct err *err)
{
	const struct sha256 wanted = part->name;
	AUTO(free) char *key = part_key(wanted.hex);
	AUTO(buf_release) struct buf stored = { 0 };

	if (!lazy_load(LAZY_ARCHIVE, err))
		return false;
	if (!objects_get(objects, key, MAX_STORED_BYTES, &stored, err)) {
		if (err->kind != ERR_NOT_FOUND)
			return false;
		err_set(err, ERR_INVALID, "%s lacks %s", objects_location(objects), key);
		return err_hint(err, "try again if the export was being replaced, or else export "
				     "it again");
	}
	part->moved_bytes = stored.len;
	if (unpack_part(&stored, content, part->len) == (ssize_t)part->len) {
		if (!name_content(part, content, err))
			return false;
		if (streq(part->name.hex, wanted.hex))
			return true;
	}
	err_set(err, ERR_INVALID, "%s in %s is damaged", key, objects_location(objects));
	return err_hint(err, "delete that part, and export again");
}
