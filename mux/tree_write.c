#include "mux/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "util/clock.h"

#define RECORD_MAX (TREE_DATA_MAX + 8 * KIB)
#define READ_SIZE (512 * KIB)
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* An entry whose TREE_END is still to come. */
struct level {
	int fd;
	bool is_file;
	bool is_new; /* a directory that was there keeps its mode */
	mode_t mode;
	struct timespec times[2];
	size_t parent_len; /* of the path */
};

struct file_id {
	dev_t device;
	ino_t inode;
};

struct tree_writer {
	struct buf *failure;
	struct buf in;
	struct buf path; /* of the current entry, for messages */
	char *top_name, *source_name;
	struct buf missing; /* the directories to make above the top entry, each with a slash */
	bool top_must_be_directory;
	bool started;
	bool may_fold;
	struct buf made; /* then a struct file_id for each file of this copy */
	time_t first_made_at;
	char temporary[64]; /* where the current entry is being made, or empty */
	struct tree_counts counts;
	size_t depth;
	struct level levels[TREE_DEPTH_MAX + 2]; /* the first holds the top entry */
};

static bool refuse(struct tree_writer *writer, const char *why)
{
	buf_printf(writer->failure, "cannot write %s: %s",
		   writer->path.len ? writer->path.data : "/", why);
	return false;
}

static bool fail(struct tree_writer *writer)
{
	return refuse(writer, strerror(errno));
}

static bool refuse_stream(struct tree_writer *writer)
{
	return refuse(writer, "the other side sent something that is not a file tree");
}

/* The start of the last name in a path, whose length without final slashes goes to *len. */
static const char *last_name(const char *path, size_t *len)
{
	const char *end = path + strlen(path), *start;

	while (end > path && end[-1] == '/')
		end--;
	for (start = end; start > path && start[-1] != '/';)
		start--;
	*len = (size_t)(end - start);
	return start;
}

static bool is_plain_name(const char *name, size_t len)
{
	return len && len <= NAME_MAX && !memchr(name, '/', len) && !memchr(name, '\0', len) &&
	       (len > 2 || memcmp(name, "..", len) != 0);
}

const char *tree_missing_parents(const char *path)
{
	AUTO(free) char *parent = xstrndup(path, (size_t)(last_name(path, &(size_t){ 0 }) - path));
	const char *missing = NULL;

	while (*parent && access(parent, F_OK) < 0 && errno == ENOENT) {
		size_t start = (size_t)(last_name(parent, &(size_t){ 0 }) - parent);

		missing = path + start;
		parent[start] = '\0';
	}
	return missing;
}

struct tree_writer *tree_writer_new(const char *source, struct tree_top top, struct buf *failure)
{
	AUTO(tree_writer_free) struct tree_writer *writer = xcalloc(1, sizeof(*writer));
	const char *destination = top.path;
	size_t len, source_len;
	const char *name = last_name(destination, &len);
	const char *source_name = last_name(source, &source_len);
	const char *missing = top.missing ? top.missing : name;
	AUTO(free) char *found = xstrndup(destination, (size_t)(missing - destination));
	int *fd = &writer->levels[0].fd;

	writer->failure = failure;
	writer->may_fold = top.may_fold;
	writer->source_name = is_plain_name(source_name, source_len)
				      ? xstrndup(source_name, source_len)
				      : xstrdup(".");
	buf_add(&writer->path, destination, (size_t)(name - destination) + len);
	buf_add(&writer->missing, missing, (size_t)(name - missing));
	errno = ENOENT;
	*fd = top.missing ? -1
	      : top.name  ? openat(top.dir, top.name, DIRECTORY_FLAGS | O_NOFOLLOW)
			  : open(destination, DIRECTORY_FLAGS);
	if (*fd >= 0) {
		writer->top_name = xstrdup(writer->source_name);
		return take_ptr(&writer);
	}

	/* FILE/. must not come to mean the directory that holds FILE. */
	bool can_be_made = top.missing || is_plain_name(name, len);

	if (can_be_made && top.name && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
		*fd = fcntl(top.dir, F_DUPFD_CLOEXEC, 0);
	else if (can_be_made && (errno == ENOENT || errno == ENOTDIR))
		*fd = open(*found ? found : ".", DIRECTORY_FLAGS);
	if (*fd < 0) {
		fail(writer);
		return NULL;
	}
	writer->top_name = xstrndup(name, len);
	writer->top_must_be_directory = name[len] == '/';
	buf_truncate(&writer->path, name > destination ? (size_t)(name - destination) - 1 : 0);
	return take_ptr(&writer);
}

static bool make_and_enter(struct tree_writer *writer, const char *name)
{
	int *fd = &writer->levels[0].fd;
	AUTO(close) int parent = take_fd(fd);

	if (strcmp(name, "..") == 0)
		return refuse(writer, "it has .. after a missing directory");
	if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
		return fail(writer);
	*fd = openat(parent, name, DIRECTORY_FLAGS | O_NOFOLLOW);
	return *fd >= 0 || fail(writer);
}

/* Not before the top entry comes, so that a missing source leaves nothing behind. */
static bool make_parents(struct tree_writer *writer, bool is_file)
{
	const char *top = writer->top_name;
	bool goes_inside = (is_file && writer->top_must_be_directory) ||
			   (writer->missing.len && !is_plain_name(top, strlen(top)));

	if (goes_inside) {
		buf_add_str(&writer->missing, top);
		buf_printf(&writer->path, "/%s", top);
		free(writer->top_name);
		writer->top_name = xstrdup(writer->source_name);
	}
	for (char *rest = writer->missing.data, *name; (name = strsep(&rest, "/"));)
		if (*name && !make_and_enter(writer, name))
			return false;
	return true;
}

/* The directory that holds the current entry, and the entry's name in it. */
static int parent_fd(const struct tree_writer *writer)
{
	return writer->levels[writer->depth - 1].fd;
}

static const char *current_name(const struct tree_writer *writer)
{
	return writer->path.data + writer->levels[writer->depth].parent_len + 1;
}

static bool open_directory(struct tree_writer *writer, struct level *level)
{
	level->is_new = mkdirat(parent_fd(writer), current_name(writer), 0700) == 0;
	if (!level->is_new && errno != EEXIST)
		return fail(writer);
	level->fd = openat(parent_fd(writer), current_name(writer), DIRECTORY_FLAGS | O_NOFOLLOW);
	if (level->fd < 0 && (errno == ENOTDIR || errno == ELOOP))
		return refuse(writer, "a file or a symlink is in the way of the directory");
	writer->counts.directories++;
	return level->fd >= 0 || fail(writer);
}

static void note_made(struct tree_writer *writer)
{
	struct stat st;

	if (fstatat(parent_fd(writer), writer->temporary, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	if (!writer->made.len)
		writer->first_made_at = st.st_ctime;
	buf_add(&writer->made, &(struct file_id){ st.st_dev, st.st_ino }, sizeof(struct file_id));
}

/* The time spares the search for what was there before. */
static bool has_made(const struct tree_writer *writer, const struct stat *st)
{
	const struct file_id *made = (const void *)writer->made.data;

	if (st->st_ctime < writer->first_made_at)
		return false;
	for (size_t i = 0; i < writer->made.len / sizeof(*made); i++)
		if (made[i].inode == st->st_ino && made[i].device == st->st_dev)
			return true;
	return false;
}

/* A symlink that the user named may stand for a device, as /dev/stdout does. */
static bool may_replace(struct tree_writer *writer)
{
	struct stat st;

	if (fstatat(parent_fd(writer), current_name(writer), &st, AT_SYMLINK_NOFOLLOW) < 0)
		return true;
	if (has_made(writer, &st))
		return refuse(writer, "this file system takes it for another name that was just "
				      "copied; rename one of them, or copy an archive instead");
	if (S_ISREG(st.st_mode) || (S_ISLNK(st.st_mode) && writer->depth > 1))
		return true;
	return refuse(writer, "a directory, a symlink or a special file is in the way");
}

static bool open_file(struct tree_writer *writer, struct level *level, const char *link_target)
{
	char name[sizeof(writer->temporary)];

	if (!may_replace(writer))
		return false;
	snprintf(name, sizeof(name), "esq-cp-%d-%lld.part", (int)getpid(),
		 (long long)clock_ns(CLOCK_REALTIME));
	if (link_target ? symlinkat(link_target, parent_fd(writer), name) < 0
			: (level->fd = openat(parent_fd(writer), name,
					      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
		return fail(writer);
	memcpy(writer->temporary, name, sizeof(name));
	if (writer->may_fold)
		note_made(writer);
	level->is_file = level->is_new = true;
	writer->counts.files++;
	return true;
}

static bool end_entry(struct tree_writer *writer)
{
	struct level *level = &writer->levels[writer->depth];
	int parent = parent_fd(writer);

	if (level->fd < 0 && level->is_file)
		utimensat(parent, writer->temporary, level->times, AT_SYMLINK_NOFOLLOW);
	if (level->fd >= 0 && level->is_new &&
	    (fchmod(level->fd, level->mode) < 0 || futimens(level->fd, level->times) < 0))
		return fail(writer);
	if (level->fd >= 0 && close(take_fd(&level->fd)) < 0)
		return fail(writer);
	if (level->is_file && renameat(parent, writer->temporary, parent, current_name(writer)) < 0)
		return fail(writer);
	writer->temporary[0] = '\0';
	buf_truncate(&writer->path, level->parent_len);
	writer->depth--;
	return true;
}

static struct level *push_level(struct tree_writer *writer, const struct record *record)
{
	struct field name = { .data = writer->top_name, .size = strlen(writer->top_name) };

	if (writer->depth == 0 ? writer->started
			       : writer->depth > TREE_DEPTH_MAX ||
					 !record_find(record, TREE_TAG_NAME, &name) ||
					 !is_plain_name(name.data, name.size))
		return NULL;

	struct level *level = &writer->levels[++writer->depth];

	*level = (struct level){
		.fd = -1,
		.mode = record_number(record, TREE_TAG_MODE) & (S_ISVTX | 0777),
		.times[0].tv_nsec = UTIME_OMIT,
		.times[1].tv_sec = (time_t)record_number(record, TREE_TAG_SECONDS),
		.times[1].tv_nsec = (long)(record_number(record, TREE_TAG_NANOSECONDS) % NS_PER_S),
		.parent_len = writer->path.len,
	};
	buf_add_byte(&writer->path, '/');
	buf_add(&writer->path, name.data, name.size);
	writer->started = true;
	return level;
}

static bool begin_entry(struct tree_writer *writer, const struct record *record)
{
	AUTO(free) char *target = record_string(record, TREE_TAG_BYTES);
	struct level *level = push_level(writer, record);
	bool is_top = writer->depth == 1;

	if (!level)
		return refuse_stream(writer);
	if (record->type == TREE_DIRECTORY)
		return open_directory(writer, level);
	if (record->type == TREE_FILE)
		return open_file(writer, level, NULL);
	if (record->type == TREE_SYMLINK && target && !is_top)
		return open_file(writer, level, target) && end_entry(writer);
	if (record->type != TREE_SPECIAL)
		return refuse_stream(writer);
	writer->counts.skipped++;
	return is_top ? refuse(writer, "the source is neither a file nor a directory")
		      : end_entry(writer);
}

static bool write_data(struct tree_writer *writer, const struct record *record)
{
	struct field bytes = { 0 };

	if (!record_find(record, TREE_TAG_BYTES, &bytes))
		return refuse_stream(writer);
	for (size_t done = 0; done < bytes.size;) {
		ssize_t len = write(writer->levels[writer->depth].fd, bytes.data + done,
				    bytes.size - done);

		if (len < 0)
			return fail(writer);
		done += (size_t)len;
	}
	writer->counts.bytes += bytes.size;
	return true;
}

static bool take_record(struct tree_writer *writer, const struct record *record)
{
	if (record->type == TREE_END)
		return writer->depth ? end_entry(writer) : refuse_stream(writer);
	if (!writer->started && (record->type == TREE_FILE || record->type == TREE_DIRECTORY) &&
	    !make_parents(writer, record->type == TREE_FILE))
		return false;
	if (!writer->levels[writer->depth].is_file)
		return begin_entry(writer, record);
	return record->type == TREE_DATA ? write_data(writer, record) : refuse_stream(writer);
}

static bool take_records(struct tree_writer *writer)
{
	struct buf *in = &writer->in;
	struct record record;
	enum parse parsed;

	while ((parsed = record_parse(in->data, in->len, RECORD_MAX, &record)) == PARSE_OK) {
		if (!take_record(writer, &record))
			return false;
		buf_consume(in, RECORD_HEADER_SIZE + record.size);
	}
	return parsed == PARSE_MORE || refuse_stream(writer);
}

bool tree_writer_feed(struct tree_writer *writer, const void *data, size_t len)
{
	buf_add(&writer->in, data, len);
	return take_records(writer);
}

bool tree_writer_feed_from(struct tree_writer *writer, int fd)
{
	for (ssize_t len; (len = read(fd, buf_reserve(&writer->in, READ_SIZE), READ_SIZE)) > 0;) {
		buf_commit(&writer->in, (size_t)len);
		if (!take_records(writer))
			return false;
	}
	return true;
}

bool tree_writer_finish(struct tree_writer *writer, struct tree_counts *counts)
{
	*counts = writer->counts;
	return (writer->started && !writer->depth && !writer->in.len) ||
	       refuse(writer, "the other side stopped early");
}

void tree_writer_free(struct tree_writer *writer)
{
	if (*writer->temporary)
		unlinkat(parent_fd(writer), writer->temporary, 0);
	for (size_t i = 0; i <= writer->depth; i++)
		close_fd(&writer->levels[i].fd);
	buf_release(&writer->in);
	buf_release(&writer->path);
	buf_release(&writer->missing);
	buf_release(&writer->made);
	free(writer->top_name);
	free(writer->source_name);
	free(writer);
}
