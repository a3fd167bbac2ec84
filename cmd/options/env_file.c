#include "cmd/options/env_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cmd/options/config.h"
#include "cmd/options/sbx.h"
#include "sandbox/named.h"
#include "sandbox/spec_file.h"
#include "sandbox/unnamed.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/host_path.h"
#include "vm/mounts/exposure.h"

#define ENV_FILE_MAX_BYTES (256 * KIB)

/* Only the last word on a variable counts, and a key that is replaced must not linger. */
static void drop_variable(struct strlist *lines, const char *text)
{
	size_t len = strcspn(text, "=");

	for (size_t i = lines->count; i--;)
		if (strncmp(lines->items[i], text, len) == 0 && strchr("=", lines->items[i][len]))
			strlist_remove(lines, i);
}

static bool is_quoted(const char *value)
{
	return (*value == '"' || *value == '\'') && strchr(value + 1, *value);
}

/* No message quotes a line, which may be a part of a secret. */
static bool take_line(struct strlist *lines, const char *line, const char *place, bool is_exposed,
		      struct err *err)
{
	size_t name_len = strcspn(line, "=");

	if (strchr(line, '\r') || !utf8_valid(line, strlen(line))) {
		err_set(err, ERR_INVALID, "%s is not a line of UTF-8 text", place);
		return err_hint(err, "save the file as UTF-8, with LF or CRLF line ends");
	}
	if (!*line || *line == '#')
		return true;
	if (!is_variable_name(line, name_len)) {
		err_set(err, ERR_INVALID, "%s does not start with a variable's name", place);
		return err_hint(err, "write NAME=VALUE on one line, with no `export` and no space "
				     "before the =");
	}
	if (!line[name_len] && is_exposed) {
		err_set(err, ERR_INVALID,
			"%s asks for a variable of the host, and a guest can write to that file",
			place);
		return err_hint(err, "remove the line, and pass -e KEY if you wrote it yourself");
	}
	if (line[name_len] && is_quoted(line + name_len + 1))
		report_warning("%s: the quotes stay in the value of %.*s, as in Docker", place,
			       (int)name_len, line);
	else if (strstr(line, " #") || strstr(line, "\t#"))
		report_warning("%s: the # and what follows stay in the value of %.*s, as in Docker",
			       place, (int)name_len, line);
	drop_variable(lines, line);
	strlist_add(lines, line);
	return true;
}

bool parse_env_file(struct strlist *lines, struct buf *text, const char *path, bool is_exposed,
		    struct err *err)
{
	unsigned number = 0;

	if (strlen(buf_str(text)) != text->len) {
		err_set(err, ERR_INVALID, "%s has a NUL byte", path);
		return err_hint(err, "save the file as UTF-8");
	}
	for (char *rest = text->data, *line; (line = strsep(&rest, "\n"));) {
		AUTO(free) char *place = xasprintf("%s:%u", path, ++number);

		if (!take_line(lines, line + strspn(line, " \t"), place, is_exposed, err))
			return false;
	}
	return true;
}

static void add_folder(struct mount_grants *writable, const char *path)
{
	AUTO(free) char *real = realpath(path, NULL);

	if (real)
		mount_grants_add(writable, &(struct mount_spec){ .name = "", .host_path = real });
}

/* Of this command and of every sandbox. Copy-on-write counts, since esq apply carries it over. */
static void find_writable_folders(const struct args *typed, struct mount_grants *writable)
{
	struct err ignored;
	const struct args *merged = with_unapproved_config(typed, &ignored);
	const struct args *args = merged ? merged : typed;
	AUTO(strlist_release) struct strlist dirs = { 0 };

	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];
		AUTO(mount_words_release) struct mount_words words = { 0 };

		if (is_mount_option(given->opt->name) && !streq(given->opt->name, "mount-ro") &&
		    mount_words_parse(&words, given->value, &ignored) && !words.says_ro)
			add_folder(writable, words.path);
	}
	named_list(&dirs, &ignored);
	unnamed_list_all(&dirs, &ignored);
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO(spec_release) struct sandbox_spec spec = { 0 };
		const struct mount_list *mounts = &spec.grants.mounts;

		spec_read(&spec, dirs.items[i], &ignored);
		for (size_t at = 0; at < mounts->count; at++)
			if (!mounts->items[at].read_only || mounts->items[at].copy_on_write)
				add_folder(writable, mounts->items[at].host_path);
	}
}

/* The path with the links resolved that come before a guest's reach. NULL if it never gets there.
 */
static char *find_exposed(const struct mount_grants *writable, const char *path)
{
	for (const char *at = path; *at;) {
		const char *rest = at;

		at += 1 + strcspn(at + 1, "/");

		AUTO(free) char *part = xstrndup(path, (size_t)(at - path));

		if (exposure_of(writable, part) != EXPOSED_TO_WRITE)
			continue;

		AUTO(free) char *parent = path_parent(part);
		AUTO(free) char *real = realpath(parent, NULL);

		return xasprintf("%s%s", real ? real : parent, rest);
	}
	return NULL;
}

/* Through no link, whatever a guest does meanwhile. */
static bool read_exposed(const char *exposed, const char *path, struct buf *text, struct err *err)
{
	AUTO(free) char *parent = path_parent(exposed);
	AUTO(close) int dir = host_path_open_dir(parent);
	AUTO(close) int fd = dir < 0 ? -1
				     : openat(dir, path_name(exposed),
					      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 ? errno != ELOOP && errno != ENOTDIR
		   : fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
		return read_text_fd(fd, path, ENV_FILE_MAX_BYTES, text, err);
	err_set(err, ERR_INVALID,
		"a guest can write to %s, so it must be a plain file with no link in its path",
		path);
	return err_hint(err, "look where it leads and give that path if you mean it, or pass each "
			     "variable with -e KEY");
}

static bool read_env_file(struct strlist *lines, const char *path,
			  const struct mount_grants *writable, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(free) char *absolute = path_absolute(path, err);
	AUTO(free) char *exposed = absolute ? find_exposed(writable, absolute) : NULL;
	AUTO(free) char *end = exposed ? path_collapse(exposed) : NULL; /* .. may lead out again */
	bool is_exposed = end && exposure_of(writable, end) == EXPOSED_TO_WRITE;

	return absolute &&
	       (exposed ? read_exposed(exposed, path, &text, err)
			: read_text_file(absolute, ENV_FILE_MAX_BYTES, &text, err)) &&
	       parse_env_file(lines, &text, path, is_exposed, err);
}

bool expand_env_files(struct args *args, struct strlist *lines, struct err *err)
{
	AUTO(mount_grants_release) struct mount_grants writable = { 0 };

	if (args_flag(args, "env-file"))
		find_writable_folders(args, &writable);
	for (const char *const *path = args_values(args, "env-file"); *path; path++)
		if (!read_env_file(lines, *path, &writable, err))
			return false;
	for (const char *const *text = args_values(args, "env"); *text; text++)
		drop_variable(lines, *text);
	if (lines->count)
		args_put_first(args, "env", strlist_vector(lines));
	return true;
}
