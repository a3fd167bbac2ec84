#include "agent/cow/tasks.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "agent/cow/bases.h"
#include "agent/cow/incomplete.h"
#include "agent/cow/mirror.h"
#include "agent/cow/upper.h"
#include "util/bytes.h"

#define CHUNK (128 * KIB)

struct request {
	struct layers layers;
	struct strlist paths;
	uint64_t *stamps; /* one for each path */
	struct cow_base *bases; /* the same */
	struct shadows shadows;
	struct upper upper;
	struct buf out;
};

static void auto_request_release(struct request *request)
{
	layers_close(&request->layers);
	strlist_release(&request->paths);
	free(request->stamps);
	free(request->bases);
	shadows_release(&request->shadows);
	upper_end(&request->upper);
	buf_release(&request->out);
}

static int fail(const char *action, const char *path)
{
	fprintf(stderr, "the guest cannot %s %s: %s\n", action, path, strerror(errno));
	return 1;
}

static bool begin(struct request *request, int argc, char **argv)
{
	AUTO(buf_release) struct buf input = { 0 };
	struct record record;

	read_to_end(STDIN_FILENO, &input);

	size_t most = input.len / (2 * RECORD_HEADER_SIZE) + 1;

	request->stamps = xcalloc(most, sizeof(*request->stamps));
	request->bases = xcalloc(most, sizeof(*request->bases));
	for (; record_parse(buf_str(&input), input.len, COW_RECORD_MAX, &record) == PARSE_OK;
	     buf_consume(&input, RECORD_HEADER_SIZE + record.size)) {
		AUTO(free) char *path = record_string(&record, COW_TAG_PATH);
		uint64_t stamp = record_number(&record, COW_TAG_STAMP);

		if (stamp && path)
			upper_add_copy(&request->upper, path, stamp);
		request->stamps[request->paths.count] = stamp;
		request->bases[request->paths.count] = cow_base_of(&record);
		if (path && record.type == COW_ENTRY)
			strlist_add_owned(&request->paths, take_ptr(&path));
	}
	request->upper.layers = &request->layers;
	request->upper.key = argv[1];
	return (argc > 1 && layers_open(&request->layers, argv[1])) ||
	       !fail("open", "the mount's changes");
}

static void flush_if(struct buf *out, size_t at_least)
{
	while (out->len && out->len >= at_least) {
		ssize_t written = write(STDOUT_FILENO, out->data, out->len);

		if (written < 0)
			_exit(1);
		buf_consume(out, (size_t)written);
	}
}

static uint64_t stamp_of(const struct stat *st)
{
	return is_whiteout(st) || S_ISDIR(st->st_mode) ? 0 : time_ns(st->st_ctim);
}

struct listing {
	const struct layers *layers;
	bool after_crash; /* so that some changes may be incomplete */
	struct buf *out;
	const char *key;
};

static void add_entry(const struct listing *listing, const char *path, const struct stat *st)
{
	int upper = listing->layers->upper;
	struct buf *out = listing->out;
	size_t start = record_begin(out, COW_ENTRY);

	record_add_string(out, COW_TAG_PATH, path);
	if (st) {
		record_add_number(out, COW_TAG_MODE, is_whiteout(st) ? 0 : st->st_mode);
		record_add_number(out, COW_TAG_SIZE, (uint64_t)st->st_size);
		record_add_number(out, COW_TAG_STAMP, stamp_of(st));
		if (S_ISDIR(st->st_mode) && has_xattr(upper, path, XATTR_OPAQUE))
			record_add_number(out, COW_TAG_OPAQUE, 1);
		if (listing->after_crash && is_incomplete(upper, path, st))
			record_add_number(out, COW_TAG_INCOMPLETE, 1);
	}
	record_end(out, start);
	flush_if(out, CHUNK);
}

/* A refresh passes over what is in use, so the overlay may still lead to the host's old one. */
static bool detach_renamed(const struct listing *listing, const char *path)
{
	if (upper_detach_renamed(listing->layers, path))
		return true;
	if (errno == ESTALE) {
		layers_refresh(listing->key);
		if (upper_detach_renamed(listing->layers, path))
			return true;
	}

	bool is_in_use = errno == ESTALE;

	fail("copy the renamed directory", path);
	if (is_in_use)
		fputs("the host has replaced it; end the programs that are in it, and try again\n",
		      stderr);
	return false;
}

static bool list_tree(const struct listing *listing, const char *dir)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	const struct layers *layers = listing->layers;
	struct stat st;

	if (!list_in(layers->upper, dir, &paths))
		return errno == ENOENT || !fail("list", dir);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (!stat_in(layers->upper, path, &st)) {
			if (errno != ENOENT)
				return !fail("examine", path);
		} else if (!S_ISDIR(st.st_mode)) {
			add_entry(listing, path, &st);
		} else if (!detach_renamed(listing, path)) {
			return false;
		} else {
			add_entry(listing, path, &st);
			if (!list_tree(listing, path))
				return false;
		}
	}
	return true;
}

/* Takes the lock. */
static void load_shadows(struct request *request)
{
	layers_lock(&request->layers);
	shadows_load(&request->shadows, &request->layers);
}

/*
 * A change that the agent has not got to yet gets its base here. A full disk must not keep the user
 * from the changes, so a failure to store is passed over.
 */
static void update_shadows(struct request *request)
{
	const struct layers *layers = &request->layers;

	bases_update(&request->shadows, layers,
		     shadows_are_behind(layers) ? &(struct cow_base){ BASE_UNKNOWN } : NULL, NULL);
	if (unlinkat(layers->store, UPPER_DETACHED, 0) == 0)
		bases_recheck(&request->shadows, layers);
	shadows_store(&request->shadows, layers);
}

static bool has_file(int upper, const char *path)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct stat st;

	list_in(upper, path, &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (stat_in(upper, paths.items[i], &st) &&
		    (S_ISREG(st.st_mode) || has_file(upper, paths.items[i])))
			return true;
	return false;
}

static void find_git_objects(int upper, const char *dir, struct buf *out)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	list_in(upper, dir, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (strcmp(path + strlen(dir) + (*dir != '\0'), "objects") != 0) {
			find_git_objects(upper, path, out);
		} else if (has_file(upper, path)) {
			size_t start = record_begin(out, COW_GIT_OBJECTS);

			record_add_string(out, COW_TAG_PATH, path);
			record_end(out, start);
		}
	}
}

/* From the disk, since the host may no longer share that directory. */
static void list_git_objects(const char *key, struct buf *out)
{
	AUTO(free) char *path = xasprintf(COW_STORE_DIR "/%s" COW_GIT_SUFFIX "/upper", key);
	AUTO(close) int upper = open_dir_in(AT_FDCWD, path);

	find_git_objects(upper, "", out);
}

int cow_list_task(int argc, char **argv)
{
	AUTO(request_release) struct request request = { LAYERS_INIT };

	if (!begin(&request, argc, argv) ||
	    !list_tree(&(struct listing){ &request.layers, incomplete_has_any(request.layers.store),
					  &request.out, argv[1] },
		       ""))
		return 1;
	load_shadows(&request);
	update_shadows(&request);
	shadows_encode(&request.shadows, &request.out);
	list_git_objects(argv[1], &request.out);
	layers_close(&request.layers);
	flush_if(&request.out, 0);
	return 0;
}

static void add_size(struct buf *out, uint64_t size)
{
	store_be64(buf_reserve(out, sizeof(size)), size);
	buf_commit(out, sizeof(size));
}

/* A file that shrinks meanwhile is padded. Its new stamp keeps it among the changes. */
static bool add_file(struct buf *out, int fd, uint64_t size)
{
	add_size(out, size);
	while (size) {
		size_t wanted = MIN(size, CHUNK);
		char *room = buf_reserve(out, wanted);
		ssize_t len = read(fd, room, wanted);

		if (len < 0)
			return false;
		if (!len)
			memset(room, 0, wanted);
		buf_commit(out, len ? (size_t)len : wanted);
		size -= len ? (size_t)len : wanted;
		flush_if(out, CHUNK);
	}
	return true;
}

static bool add_content(struct buf *out, int upper, const char *path)
{
	AUTO(close) int fd = openat(upper, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char target[PATH_MAX];
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
		return add_file(out, fd, (uint64_t)st.st_size);

	ssize_t len = readlinkat(upper, path, target, sizeof(target));

	add_size(out, len < 0 ? COW_GONE : (uint64_t)len);
	buf_add(out, target, len < 0 ? 0 : (size_t)len);
	return true;
}

int cow_read_task(int argc, char **argv)
{
	AUTO(request_release) struct request request = { LAYERS_INIT };

	if (!begin(&request, argc, argv))
		return 1;

	/* A write that this misses must not have the stamp that was listed. */
	wait_for_tick();
	for (size_t i = 0; i < request.paths.count; i++)
		if (!add_content(&request.out, request.layers.upper, request.paths.items[i]))
			return fail("read", request.paths.items[i]);
	flush_if(&request.out, 0);
	return 0;
}

static void sort_out(const struct request *request, struct strlist *same)
{
	const struct layers *layers = &request->layers;
	struct stat st, host;

	for (size_t i = 0; i < request->paths.count; i++) {
		const char *path = request->paths.items[i];

		if (stat_in(layers->upper, path, &st) && stamp_of(&st) == request->stamps[i] &&
		    is_whiteout(&st) != stat_in(layers->lower, path, &host))
			strlist_add(same, path);
	}
}

int cow_settle_task(int argc, char **argv)
{
	AUTO(request_release) struct request request = { LAYERS_INIT };
	AUTO(strlist_release) struct strlist same = { 0 };

	if (!begin(&request, argc, argv))
		return 1;
	sort_out(&request, &same);
	upper_begin(&request.upper);
	load_shadows(&request);
	for (size_t i = 0; i < request.paths.count; i++)
		if (request.bases[i].kind > BASE_UNKNOWN)
			shadows_put(&request.shadows, request.paths.items[i], &request.bases[i]);
	upper_reveal(&request.upper, &same);
	mirror_ask_for_renewal();
	update_shadows(&request);
	return 0;
}

int cow_discard_task(int argc, char **argv)
{
	AUTO(request_release) struct request request = { LAYERS_INIT };
	AUTO(strlist_release) struct strlist kept = { 0 };

	if (!begin(&request, argc, argv))
		return 1;
	request.upper.needs_no_copies = argc <= 2;
	upper_begin(&request.upper);
	load_shadows(&request);
	upper_discard(&request.upper, &request.paths, &kept);
	mirror_ask_for_renewal();
	update_shadows(&request);
	layers_close(&request.layers);
	for (size_t i = 0; i < kept.count; i++)
		add_entry(&(struct listing){ &request.layers, .out = &request.out }, kept.items[i],
			  NULL);
	flush_if(&request.out, 0);
	return 0;
}
