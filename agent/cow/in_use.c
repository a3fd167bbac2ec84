#include "agent/cow/in_use.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

static void note_link(struct strlist *paths, const struct buf *targets, int proc, const char *link)
{
	char path[PATH_MAX];
	ssize_t len = readlinkat(proc, link, path, sizeof(path) - 1);

	if (len <= 0)
		return;
	path[len] = '\0';
	for (size_t at = 0; at < targets->len; at += strlen(targets->data + at) + 1) {
		const char *rest = path + strlen(targets->data + at);

		if (is_at_or_below(path, targets->data + at) && *rest)
			strlist_add(paths, rest + 1);
	}
}

static void list_links(int proc, const char *pid, bool with_cwd, struct strlist *links)
{
	AUTO(free) char *files = xasprintf("%s/fd", pid);
	AUTO(free) char *mappings = xasprintf("%s/map_files", pid);

	if (with_cwd)
		strlist_printf(links, "%s/cwd", pid);
	list_in(proc, files, links);
	list_in(proc, mappings, links);
}

/* The mode of such a link says how the file is open. */
static bool is_for_writing(int proc, const char *link)
{
	struct stat st;

	return stat_in(proc, link, &st) && st.st_mode & S_IWUSR;
}

void list_files_in_use(const struct layers *layers, bool for_writing, struct strlist *paths)
{
	AUTO(close) int proc = open_dir_in(AT_FDCWD, "/proc");
	AUTO(close) int file = openat(layers->run, COW_TARGETS, O_RDONLY | O_CLOEXEC);
	AUTO(buf_release) struct buf targets = { 0 };
	AUTO(strlist_release) struct strlist pids = { 0 };
	AUTO(strlist_release) struct strlist links = { 0 };

	read_to_end(file, &targets);
	list_in(proc, "", &pids);
	for (size_t i = 0; i < pids.count; i++)
		if (*pids.items[i] >= '1' && *pids.items[i] <= '9')
			list_links(proc, pids.items[i], !for_writing, &links);
	for (size_t i = 0; i < links.count; i++)
		if (!for_writing || is_for_writing(proc, links.items[i]))
			note_link(paths, &targets, proc, links.items[i]);
	strlist_sort_unique(paths);
}
