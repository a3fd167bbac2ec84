#include "vm/mounts/reads.h"

#include <fcntl.h>
#include <pthread.h>
#include <sodium.h>
#include <sys/queue.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/table.h"

#define FILE_MAX GIB

struct entry {
	struct table_entry by_name;
	SLIST_ENTRY(entry) all;
	struct reading reading;
	char name[]; /* KEY/PATH */
};

struct reads {
	pthread_mutex_t mutex;
	struct table by_name;
	SLIST_HEAD(, entry) all;
	unsigned char hash_key[crypto_shorthash_KEYBYTES];
	int dir; /* by descriptor, since a revert puts another in its place; or -1 */
	const char *file_name;
	int file; /* -1 until there is something to add */
	off_t file_size;
	const char *_Atomic home;
};

struct reads *reads_new(void)
{
	struct reads *reads = xcalloc(1, sizeof(*reads));

	pthread_mutex_init(&reads->mutex, NULL);
	reads->dir = reads->file = -1;
	return reads;
}

void reads_free(struct reads *reads)
{
	if (!reads)
		return;
	for (struct entry *entry = SLIST_FIRST(&reads->all), *next; entry; entry = next) {
		next = SLIST_NEXT(entry, all);
		free(entry);
	}
	table_release(&reads->by_name);
	close_fd(&reads->dir);
	close_fd(&reads->file);
	pthread_mutex_destroy(&reads->mutex);
	free(reads);
}

static uint64_t hash_of(const struct reads *reads, const char *name)
{
	uint64_t hash;

	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)name, strlen(name),
			 reads->hash_key);
	return hash;
}

static struct entry *find(const struct reads *reads, const char *name)
{
	for (struct table_entry *each = table_find(&reads->by_name, hash_of(reads, name)); each;
	     each = table_find_next(each))
		if (streq(OWNER_OF(each, struct entry, by_name)->name, name))
			return OWNER_OF(each, struct entry, by_name);
	return NULL;
}

static bool is_full(const struct reads *reads)
{
	return reads->by_name.count >= READS_MAX;
}

static void remember(struct reads *reads, const char *name, const struct reading *reading)
{
	struct entry *entry = find(reads, name);

	if (!entry && is_full(reads))
		return;
	if (!entry) {
		if (!reads->by_name.count)
			randombytes_buf(reads->hash_key, sizeof(reads->hash_key));
		entry = xmalloc(sizeof(*entry) + strlen(name) + 1);
		memcpy(entry->name, name, strlen(name) + 1);
		table_add(&reads->by_name, &entry->by_name, hash_of(reads, name));
		SLIST_INSERT_HEAD(&reads->all, entry, all);
	}
	entry->reading = *reading;
}

static void encode(struct buf *out, const char *name, const struct reading *reading)
{
	size_t start = record_begin(out, COW_READ);

	record_add_string(out, COW_TAG_PATH, name);
	cow_base_add(out, &reading->version);
	record_add_number(out, COW_TAG_SIZE, reading->size);
	record_add(out, COW_TAG_HEAD, reading->head, sizeof(reading->head));
	record_add_number(out, COW_TAG_ONLY_APPLIED, reading->only_applied);
	record_end(out, start);
}

/* A kill may have cut the last record short. */
static void decode(struct reads *reads, const struct buf *stored)
{
	struct record record;

	for (size_t at = 0; record_parse(buf_str(stored) + at, stored->len - at, COW_RECORD_MAX,
					 &record) == PARSE_OK;
	     at += RECORD_HEADER_SIZE + record.size) {
		AUTO(free) char *name = record_string(&record, COW_TAG_PATH);
		struct reading reading = { cow_base_of(&record),
					   record_number(&record, COW_TAG_SIZE) };
		struct field head;

		reading.only_applied = record_number(&record, COW_TAG_ONLY_APPLIED);
		if (record_find(&record, COW_TAG_HEAD, &head))
			memcpy(reading.head, head.data, MIN(head.size, sizeof(reading.head)));
		if (record.type == COW_READ && name)
			remember(reads, name, &reading);
	}
}

static bool keep_in(struct reads *reads, const char *dir, const char *name, struct err *err)
{
	AUTO(free) char *file = path_join(dir, name);
	AUTO(buf_release) struct buf stored = { 0 };
	AUTO(buf_release) struct buf newest = { 0 };

	if (path_exists(file) && !read_file(file, FILE_MAX, &stored, err))
		return false;
	decode(reads, &stored);
	for (const struct entry *entry = SLIST_FIRST(&reads->all); entry;
	     entry = SLIST_NEXT(entry, all))
		encode(&newest, entry->name, &entry->reading);
	if (newest.len != stored.len &&
	    !write_file_atomic(file, buf_str(&newest), newest.len, 0600, err))
		return false;
	reads->file_size = (off_t)newest.len;
	reads->file_name = name;
	reads->dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return reads->dir >= 0 || err_sys(err, errno, "cannot open %s", dir);
}

bool reads_keep_in(struct reads *reads, const char *dir, const char *name, struct err *err)
{
	pthread_mutex_lock(&reads->mutex);
	bool kept = keep_in(reads, dir, name, err);
	pthread_mutex_unlock(&reads->mutex);
	return kept;
}

void reads_set_home(struct reads *reads, const char *home)
{
	reads->home = home;
}

const char *reads_home(const struct reads *reads)
{
	return reads->home;
}

bool reads_find(struct reads *reads, const char *key, const char *path, struct reading *reading)
{
	AUTO(free) char *name = path_join(key, path);

	pthread_mutex_lock(&reads->mutex);

	const struct entry *entry = find(reads, name);
	bool found = entry || is_full(reads);

	*reading = entry ? entry->reading : (struct reading){ { BASE_UNKNOWN } };
	pthread_mutex_unlock(&reads->mutex);
	return found;
}

/* What a failure leaves is written over by the next record. */
static bool append(struct reads *reads, const struct buf *record)
{
	if (reads->file < 0)
		reads->file =
			openat(reads->dir, reads->file_name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (reads->file < 0 ||
	    !pwrite_all(reads->file, record->data, record->len, reads->file_size))
		return false;
	reads->file_size += (off_t)record->len;
	return true;
}

static bool put(struct reads *reads, const char *name, const struct reading *reading)
{
	const struct entry *old = find(reads, name);
	AUTO(buf_release) struct buf before = { 0 };
	AUTO(buf_release) struct buf record = { 0 };

	encode(&record, name, reading);
	if (old)
		encode(&before, name, &old->reading);
	if (old ? memcmp(before.data, record.data, MIN(before.len, record.len)) == 0
		: is_full(reads))
		return true;
	if (reads->dir >= 0 && !append(reads, &record))
		return false;
	remember(reads, name, reading);
	return true;
}

bool reads_put(struct reads *reads, const char *key, const char *path,
	       const struct reading *reading)
{
	AUTO(free) char *name = path_join(key, path);

	pthread_mutex_lock(&reads->mutex);
	bool stored = put(reads, name, reading);
	pthread_mutex_unlock(&reads->mutex);
	return stored;
}
