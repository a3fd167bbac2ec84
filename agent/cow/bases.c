#include "agent/cow/bases.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

struct walk {
	struct shadows *shadows;
	const struct layers *layers;
	const struct dir_watcher *watcher;
	struct strlist found; /* changes that lie in a merged directory */
};

static void auto_walk_release(struct walk *walk)
{
	strlist_release(&walk->found);
}

/* A tree that is all the guest's is one change, so its size does not matter. */
static void walk_dir(struct walk *walk, const char *top)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	int upper = walk->layers->upper;
	struct stat st;

	strlist_add(&dirs, top);
	for (size_t next = 0; next < dirs.count; next++) {
		AUTO(strlist_release) struct strlist paths = { 0 };

		if (walk->watcher)
			walk->watcher->watch(walk->watcher->context, dirs.items[next]);
		list_in(upper, dirs.items[next], &paths);
		for (size_t i = 0; i < paths.count; i++)
			if (stat_in(upper, paths.items[i], &st))
				strlist_add(is_merged_dir(upper, paths.items[i], &st)
						    ? &dirs
						    : &walk->found,
					    paths.items[i]);
	}
}

/* After a revert the rest of an answer is gone, and a part would make files seem absent. */
static bool fetch_answer(int lower, char *buffer, struct buf *answer)
{
	for (int left = ioctl(lower, (int)COW_ASK, buffer); left > 0; left -= COW_ASK_SIZE) {
		buf_add(answer, buffer, MIN((size_t)left, COW_ASK_SIZE));
		memset(buffer, 0, COW_ASK_SIZE);
		if (left <= COW_ASK_SIZE)
			return true;
		if (ioctl(lower, (int)COW_ASK, buffer) != left - COW_ASK_SIZE)
			return false;
	}
	return false;
}

/* A file may have been in shadow for longer than the directory that has since been removed. */
static void take_answer(struct shadows *shadows, struct buf *answer)
{
	struct record record;

	for (; record_parse(buf_str(answer), answer->len, COW_RECORD_MAX, &record) == PARSE_OK;
	     buf_consume(answer, RECORD_HEADER_SIZE + record.size)) {
		AUTO(free) char *path = record_string(&record, COW_TAG_PATH);
		struct cow_base base = cow_base_of(&record);

		if (path && !shadows_find(shadows, path))
			shadows_put(shadows, path, &base);
	}
}

static void ask_host(const struct walk *walk)
{
	const struct strlist *paths = &walk->found;

	for (size_t next = 0; next < paths->count;) {
		AUTO(buf_release) struct buf answer = { 0 };
		char buffer[COW_ASK_SIZE] = "";
		size_t used = 0;

		for (;
		     next < paths->count && used + strlen(paths->items[next]) + 3 <= sizeof(buffer);
		     next++)
			if (!shadows_find(walk->shadows, paths->items[next]))
				used = (size_t)(stpcpy(buffer + used, paths->items[next]) + 1 -
						buffer);
		if (used && fetch_answer(walk->layers->lower, buffer, &answer))
			take_answer(walk->shadows, &answer);
	}
}

static void give_bases(const struct walk *walk, const struct cow_base *unasked)
{
	if (!unasked)
		ask_host(walk);
	for (size_t i = 0; i < walk->found.count; i++) {
		const char *path = walk->found.items[i];
		struct cow_base base = unasked ? *unasked : (struct cow_base){ BASE_UNKNOWN };
		struct stat st;

		if (shadows_find(walk->shadows, path))
			continue;
		base.existed = base.kind == BASE_BY_TIME &&
			       stat_in(walk->layers->lower, path, &st) && !S_ISDIR(st.st_mode);
		shadows_put(walk->shadows, path, &base);
	}
}

/* What the overlay has copied is still cached, and the host must see a program read it. */
static void drop_copied_pages(const struct layers *layers, const struct shadow *shadow)
{
	if (shadow->base.kind != BASE_COPIED)
		return;

	AUTO(close)
	int fd =
		openat(layers->lower, shadow->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

/*
 * A program can only widen a change, from a file to a directory above it. So a look from the bottom
 * up cannot miss one, as a walk from the top can.
 */
static bool shows_host(int upper, const char *path)
{
	AUTO(free) char *each = xstrdup(path);
	struct stat st;

	while (!stat_in(upper, each, &st) || is_merged_dir(upper, each, &st)) {
		char *slash = strrchr(each, '/');

		if (!slash)
			return true;
		*slash = '\0';
	}
	return false;
}

/* A directory sorts before what is in it, so `wanted` passes down. */
static void lift_unwanted(const struct walk *walk)
{
	AUTO(free) struct shadow **all = shadows_list(walk->shadows);

	for (struct shadow **each = all; *each; each++) {
		const struct shadow *above = shadows_find_above(walk->shadows, (*each)->path);

		(*each)->wanted |= above && above->wanted;
	}
	for (struct shadow **each = all; *each; each++) {
		if ((*each)->wanted || !shows_host(walk->layers->upper, (*each)->path)) {
			(*each)->wanted = false;
			continue;
		}
		drop_copied_pages(walk->layers, *each);
		shadows_lift(walk->shadows, *each);
	}
}

void bases_update(struct shadows *shadows, const struct layers *layers,
		  const struct cow_base *unasked, const struct dir_watcher *watcher)
{
	AUTO(walk_release) struct walk walk = { shadows, layers, watcher };

	walk_dir(&walk, "");

	/* An apply or a discard may have turned one shadow into one for each name below it. */
	for (size_t i = 0; i < walk.found.count; i++) {
		const char *path = walk.found.items[i];
		const struct shadow *above =
			shadows_find(shadows, path) ? NULL : shadows_find_above(shadows, path);

		if (above) {
			struct cow_base base = cow_base_below(&above->base);

			shadows_put(shadows, path, &base);
		}
	}
	give_bases(&walk, unasked);
	for (size_t i = 0; i < walk.found.count; i++)
		shadows_find(shadows, walk.found.items[i])->wanted = true;
	lift_unwanted(&walk);
}

void bases_update_at(struct shadows *shadows, const struct layers *layers,
		     const struct strlist *paths, const struct dir_watcher *watcher)
{
	AUTO(walk_release) struct walk walk = { shadows, layers, watcher };
	AUTO(strlist_release) struct strlist gone = { 0 };
	bool needs_all = false;
	struct stat st;

	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];

		if (shadows_find_above(shadows, path))
			continue;
		if (!stat_in(layers->upper, path, &st))
			strlist_add(&gone, path);
		else if (!is_merged_dir(layers->upper, path, &st))
			strlist_add(&walk.found, path);
		else if (shadows_find(shadows, path))
			needs_all = true;
		else
			walk_dir(&walk, path);
	}
	give_bases(&walk, NULL);

	/* Only now is it known which went along with a directory that the guest removed. */
	for (size_t i = 0; i < gone.count; i++) {
		struct shadow *shadow = shadows_find(shadows, gone.items[i]);

		if (!shadow || shadows_find_above(shadows, shadow->path))
			continue;
		if (shadow->base.kind == BASE_ABSENT && shows_host(layers->upper, shadow->path))
			shadows_lift(shadows, shadow);
		else
			needs_all = true;
	}
	if (needs_all)
		bases_update(shadows, layers, NULL, watcher);
}

/* A file that was past an answer's limit went by its inode, and has been read since. */
static bool is_same_file(const struct cow_base *then, const struct cow_base *now)
{
	return (then->kind == BASE_INODE && now->kind == BASE_CONTENT) ||
	       memcmp(then->digest, now->digest, sizeof(now->digest)) == 0;
}

void bases_recheck(struct shadows *shadows, const struct layers *layers)
{
	struct shadows now = { 0 };
	AUTO(walk_release) struct walk walk = { &now, layers };
	AUTO(free) struct shadow **all = shadows_list(shadows);

	for (struct shadow **each = all; *each; each++)
		if ((*each)->base.kind < BASE_CONTENT && (*each)->base.kind != BASE_ABSENT &&
		    !shadows_find_above(shadows, (*each)->path))
			strlist_add(&walk.found, (*each)->path);
	ask_host(&walk);
	for (struct shadow **each = all; *each; each++) {
		const struct shadow *then = *each, *again = shadows_find(&now, then->path);

		if (then->base.kind >= BASE_CONTENT && shadows_find_above(shadows, then->path) &&
		    !(again && is_same_file(&then->base, &again->base)))
			shadows_put(shadows, then->path, &(struct cow_base){ BASE_UNKNOWN });
	}
	shadows_release(&now);
}
