#include "mux/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

struct sender {
	tree_sink_fn *sink;
	void *context;
	struct tree_counts *counts;
	struct buf *failure;
	struct tree_filter filter;
	struct buf out, path;
	size_t top_len; /* of the path */
	unsigned depth;
	char data[TREE_DATA_MAX];
};

static bool fail(struct sender *sender)
{
	buf_printf(sender->failure, "cannot read %s: %s", sender->path.data, strerror(errno));
	return false;
}

static bool flush(struct sender *sender)
{
	bool taken = sender->sink(sender->out.data, sender->out.len, sender->context);

	buf_truncate(&sender->out, 0);
	return taken;
}

/* st is NULL for a record that describes no entry. len bytes of the sender's data go with it. */
static bool send_record(struct sender *sender, enum tree_record type, const char *name,
			const struct stat *st, size_t len)
{
	struct buf *out = &sender->out;
	size_t start = record_begin(out, type);

	if (st) {
		record_add_string(out, TREE_TAG_NAME, name);
		record_add_number(out, TREE_TAG_MODE, st->st_mode & 07777);
		record_add_number(out, TREE_TAG_SECONDS, (uint64_t)st->st_mtim.tv_sec);
		record_add_number(out, TREE_TAG_NANOSECONDS, (uint64_t)st->st_mtim.tv_nsec);
	}
	if (len)
		record_add(out, TREE_TAG_BYTES, sender->data, len);
	record_end(out, start);
	return out->len < TREE_DATA_MAX || flush(sender);
}

static bool send_content(struct sender *sender, int fd)
{
	for (ssize_t len; (len = read(fd, sender->data, sizeof(sender->data)));) {
		if (len < 0)
			return fail(sender);
		sender->counts->bytes += (size_t)len;
		if (!send_record(sender, TREE_DATA, NULL, NULL, (size_t)len))
			return false;
	}
	sender->counts->files++;
	return true;
}

static bool read_names(int fd, struct strlist *names)
{
	AUTO(close) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	DIR *dir = copy < 0 ? NULL : fdopendir(copy);

	if (!dir)
		return false;
	take_fd(&copy);
	for (const struct dirent *entry; errno = 0, (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			strlist_add(names, entry->d_name);

	int error = errno;

	closedir(dir);
	errno = error;
	return !error;
}

static bool send_entry(struct sender *sender, int dir, const char *name);

static bool send_entries(struct sender *sender, int fd)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	size_t path_len = sender->path.len;

	if (sender->depth == TREE_DEPTH_MAX) {
		buf_printf(sender->failure, "cannot copy directories over %d deep, as in %.200s",
			   TREE_DEPTH_MAX, sender->path.data);
		return false;
	}
	if (!read_names(fd, &names))
		return fail(sender);
	sender->depth++;
	for (size_t i = 0; i < names.count; i++) {
		buf_printf(&sender->path, "/%s", names.items[i]);
		if (!send_entry(sender, fd, names.items[i]))
			return false;
		buf_truncate(&sender->path, path_len);
	}
	sender->depth--;
	sender->counts->directories++;
	return true;
}

static bool send_symlink(struct sender *sender, int dir, const char *name, const struct stat *st)
{
	ssize_t len = readlinkat(dir, name, sender->data, PATH_MAX);

	sender->counts->files++;
	return len < 0 ? fail(sender) : send_record(sender, TREE_SYMLINK, name, st, (size_t)len);
}

static bool send_entry(struct sender *sender, int dir, const char *name)
{
	bool is_top = dir == AT_FDCWD;
	struct stat st;

	if (fstatat(dir, name, &st, is_top ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return fail(sender);
	if (sender->depth && sender->filter.leaves_out &&
	    sender->filter.leaves_out(sender->path.data + sender->top_len, S_ISDIR(st.st_mode),
				      sender->filter.context))
		return true;
	if (S_ISLNK(st.st_mode))
		return send_symlink(sender, dir, name, &st);
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode)) {
		sender->counts->skipped++;
		return send_record(sender, TREE_SPECIAL, name, &st, 0);
	}

	if (sender->filter.unlocks)
		fchmodat(dir, name, S_IRWXU, 0);

	AUTO(close) int fd =
		openat(dir, name,
		       O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (is_top ? 0 : O_NOFOLLOW));
	bool is_dir = S_ISDIR(st.st_mode);

	if (fd < 0)
		return fail(sender);
	if (sender->filter.unlocks && !is_dir)
		fchmod(fd, st.st_mode & 07777); /* for its hard links */
	return send_record(sender, is_dir ? TREE_DIRECTORY : TREE_FILE, name, &st, 0) &&
	       (is_dir ? send_entries(sender, fd) : send_content(sender, fd)) &&
	       send_record(sender, TREE_END, NULL, NULL, 0);
}

bool tree_send(struct tree_top source, struct tree_filter filter, tree_sink_fn *sink, void *context,
	       struct tree_counts *counts, struct buf *failure)
{
	AUTO(free) struct sender *sender = xcalloc(1, sizeof(*sender));

	sender->sink = sink;
	sender->context = context;
	sender->counts = counts;
	sender->failure = failure;
	sender->filter = filter;
	sender->top_len = strlen(source.path);
	buf_add_str(&sender->path, source.path);

	bool sent = (source.name ? send_entry(sender, source.dir, source.name)
				 : send_entry(sender, AT_FDCWD, source.path)) &&
		    flush(sender);

	buf_release(&sender->out);
	buf_release(&sender->path);
	return sent;
}
