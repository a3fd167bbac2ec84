#include "vm/mounts/git_text.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include "util/files.h"
#include "util/text.h"

#define BLANKS " \t\r"

static bool is_small_file(const struct stat *st)
{
	return S_ISREG(st->st_mode) && (uint64_t)st->st_size <= GIT_TEXT_MAX;
}

bool git_read_text(int dir, const char *name, struct buf *text)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !is_small_file(&st))
		return false;

	AUTO(close) int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &st) < 0 || !is_small_file(&st))
		return false;

	ssize_t len = read_full(fd, buf_reserve(text, (size_t)st.st_size), (size_t)st.st_size);

	buf_commit(text, (size_t)MAX(len, 0));
	return len >= 0;
}

char *git_pointer_path(const char *text, const char *prefix)
{
	const char *path = skip_prefix(text, prefix);
	size_t len = path ? strlen(path) : 0;

	while (len && (path[len - 1] == '\n' || path[len - 1] == '\r'))
		len--;
	return len ? xstrndup(path, len) : NULL;
}

static char unescape(char letter)
{
	if (letter == 'n')
		return '\n';
	if (letter == 't')
		return '\t';
	return letter;
}

static char *read_value(const char *at)
{
	struct buf value = { 0 };
	size_t kept = 0; /* blanks at the end count only within quotes */
	bool quoted = false;

	for (at += strspn(at, BLANKS); *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
		bool is_blank = !quoted && strchr(BLANKS, *at);

		if (*at == '"')
			quoted = !quoted;
		else
			buf_add_byte(&value,
				     (unsigned char)(*at == '\\' && at[1] ? unescape(*++at) : *at));
		kept = is_blank ? kept : value.len;
	}
	buf_truncate(&value, kept);
	return buf_detach(&value);
}

/* What follows the word, in any case, and the blanks after it. */
static char *after_word(char *text, const char *word)
{
	size_t len = strlen(word);

	return strncasecmp(text, word, len) ? NULL : text + len + strspn(text + len, BLANKS);
}

char *git_config_take_work_tree(char *text)
{
	char *value = NULL;
	bool in_core = false;

	for (char *line = text; *(line += strspn(line, BLANKS "\n")); line += strcspn(line, "\n")) {
		const char *rest = after_word(line, "worktree");

		if (*line == '[')
			in_core = after_word(line, "[core]");
		if (!in_core || !rest || *rest != '=')
			continue;
		free(value);
		value = read_value(rest + 1);
		*line = '#';
	}
	return value;
}

char *git_resolve(const char *dir, char *path)
{
	AUTO(free) char *given = path;
	AUTO(free) char *joined = given && *given != '/' ? path_join(dir, given) : NULL;

	return given ? path_collapse(joined ? joined : given) : NULL;
}
