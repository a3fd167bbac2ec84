#include "cmd/options/variables.h"

#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define ENV_FILE_MAX_BYTES (256 * KIB)

static bool add_variable(struct strlist *env, const char *text, struct err *err)
{
	size_t name_len = strcspn(text, "=");

	if (!is_variable_name(text, name_len)) {
		err_set(err, ERR_INVALID, "'%.*s' is not a variable's name", (int)name_len, text);
		return err_hint(err, "write -e NAME=VALUE, or -e NAME to pass on its value here");
	}
	if (text[name_len])
		strlist_add(env, text);
	else if (getenv(text))
		strlist_printf(env, "%s=%s", text, getenv(text));
	return true;
}

bool add_variables(struct strlist *env, const char *const *texts, struct err *err)
{
	for (; *texts; texts++)
		if (!add_variable(env, *texts, err))
			return false;
	return true;
}

void add_terminal_type(struct strlist *env)
{
	strlist_printf(env, "TERM=%s", getenv("TERM") ? getenv("TERM") : "xterm");
}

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
static bool take_line(struct strlist *lines, const char *line, const char *place, struct err *err)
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

static bool read_env_file(struct strlist *lines, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	unsigned number = 0;

	if (!read_text_file(path, ENV_FILE_MAX_BYTES, &text, err))
		return false;
	if (strlen(buf_str(&text)) != text.len) {
		err_set(err, ERR_INVALID, "%s has a NUL byte", path);
		return err_hint(err, "save the file as UTF-8");
	}
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		AUTO(free) char *place = xasprintf("%s:%u", path, ++number);

		if (!take_line(lines, line + strspn(line, " \t"), place, err))
			return false;
	}
	return true;
}

bool expand_env_files(struct args *args, struct strlist *lines, struct err *err)
{
	for (const char *const *path = args_values(args, "env-file"); *path; path++)
		if (!read_env_file(lines, *path, err))
			return false;
	for (const char *const *text = args_values(args, "env"); *text; text++)
		drop_variable(lines, *text);
	if (lines->count)
		args_put_first(args, "env", strlist_vector(lines));
	return true;
}
