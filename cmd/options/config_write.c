/* Recording a new sandbox in the project's config file. */
#include <sys/stat.h>

#include "cmd/options/config.h"
#include "cmd/options/config_trust.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define BOM "\xef\xbb\xbf"

/* The file may be shared, so it gets nothing secret, and nothing about this machine or this run. */
static bool belongs_in_file(const struct given_opt *given)
{
	const char *const *left_out = STRINGS("name", "agent", "accel", "cache-dir", "index-url",
					      "quicksand-index", "wheel-dir", "upstream-proxy",
					      "upstream-ca", "boot-timeout", "install-timeout");

	for (; *left_out; left_out++)
		if (streq(*left_out, given->opt->name))
			return false;
	return config_option(given->opt->name) == given->opt &&
	       !(streq(given->opt->name, "env") && strchr(given->value, '='));
}

static void add_value(struct buf *line, const char *value)
{
	if (!value)
		buf_add_str(line, "true");
	else if (*value != '0' && parse_uint(value, 1, UINT32_MAX, &(uint64_t){ 0 }))
		buf_add_str(line, value);
	else
		toml_add_quoted(line, value);
}

static char *line_for(const struct args *args, const struct opt *opt)
{
	AUTO(free) char *key = config_key(opt);
	const char *before = "[";
	struct buf line = { 0 };

	buf_printf(&line, "%s = ", key);
	if (!config_takes_list(opt)) {
		add_value(&line, args_value(args, opt->name));
		return buf_detach(&line);
	}
	for (size_t i = 0; i < args->given_count; i++) {
		if (args->given[i].opt != opt || !belongs_in_file(&args->given[i]))
			continue;
		buf_add_str(&line, before);
		toml_add_quoted(&line, args->given[i].value);
		before = ", ";
	}
	buf_add_byte(&line, ']');
	return buf_detach(&line);
}

static void list_missing(struct strlist *lines, const struct config_file *file,
			 const struct args *args, const char *name, const char *agent)
{
	if (!config_file_find(file, "name"))
		strlist_printf(lines, "name = \"%s\"", name);
	if (agent && !config_file_find(file, "agent"))
		strlist_printf(lines, "agent = \"%s\"", agent);
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];

		if (!belongs_in_file(given) || config_file_find(file, given->opt->name))
			continue;

		AUTO(free) char *line = line_for(args, given->opt);

		if (!strlist_contains(lines, line))
			strlist_add(lines, line);
	}
}

static const char *skip_bom(const char *text)
{
	return skip_prefix(text, BOM) ? text + strlen(BOM) : text;
}

/* Puts the lines below the table's header. The rest keeps its bytes, unless it was UTF-16. */
static void insert_lines(struct buf *out, const struct config_file *file, const char *saved,
			 const struct strlist *lines)
{
	const char *text = utf8_valid(saved, strlen(saved)) ? saved : buf_str(&file->text);
	const char *line_end = strstr(text, "\r\n") ? "\r\n" : "\n";
	const char *rest = skip_bom(text);
	unsigned header = config_file_table(file)->line;

	for (unsigned line = 0; line < header; line++) {
		rest += strcspn(rest, "\n");
		rest += *rest == '\n';
	}
	buf_add(out, text, (size_t)(rest - text));
	if (header && rest[-1] != '\n')
		buf_add_str(out, line_end);
	for (size_t i = 0; i < lines->count; i++)
		buf_printf(out, "%s%s", lines->items[i], line_end);
	buf_add_str(out, rest);
}

static bool compose(struct buf *out, mode_t *mode, const struct config_file *file,
		    const struct strlist *lines, struct err *err)
{
	AUTO(buf_release) struct buf saved = { 0 };
	struct stat st;

	if (!file->path) {
		AUTO(free) char *joined = strlist_join(lines, "\n");

		buf_printf(out, "[esq]\n%s\n", joined);
		return true;
	}
	if (lstat(file->path, &st) < 0 || !S_ISREG(st.st_mode))
		return err_set(err, ERR_INVALID, "cannot add to %s: it is a link", file->path);
	if (!read_file(file->path, CONFIG_MAX_BYTES, &saved, err))
		return false;
	*mode = st.st_mode & 0777;
	insert_lines(out, file, buf_str(&saved), lines);
	return true;
}

/* What the user typed needs no approval. The text is ours, whatever the file holds by now. */
static bool approve_text(const char *path, const char *written, struct err *err)
{
	AUTO(config_file_release) struct config_file file = { 0 };
	AUTO(buf_release) struct buf expected = { 0 };

	if (!config_file_read(&file, STRINGS(path), err))
		return false;
	for (const char *at = skip_bom(written); *at; at++)
		if (*at != '\r')
			buf_add(&expected, at, 1);
	return !streq(buf_str(&file.text), buf_str(&expected)) || config_approve(&file, err);
}

bool config_write(const struct args *args, const char *name, const char *agent, bool extend,
		  struct err *err)
{
	AUTO(config_file_release) struct config_file file = { 0 };
	AUTO(strlist_release) struct strlist lines = { 0 };
	AUTO(buf_release) struct buf text = { 0 };
	mode_t mode = 0666;

	if (!config_file_read_project(&file, err))
		return false;
	list_missing(&lines, &file, args, name, agent);
	if (!lines.count || (file.path && !extend))
		return true;

	const char *path = file.path ? file.path : PROJECT_CONFIG;
	bool was_approved = config_is_approved(&file);

	if (!compose(&text, &mode, &file, &lines, err) ||
	    !write_file_atomic(path, text.data, text.len, mode, err))
		return false;
	report_note("wrote %s", path);
	return !was_approved || approve_text(path, buf_str(&text), err);
}
