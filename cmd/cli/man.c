#include "cmd/cli/man.h"

#include <ctype.h>
#include <time.h>

#include "cmd/cli/command.h"
#include "util/files.h"
#include "util/text.h"

/* `make uninstall` knows the pages by this line. */
#define MARK ".\\\" Made by esq help --man-pages\n"

struct topic {
	const struct command *command;
	const struct topic *parent;
	const char *words; /* esq image ls */
	const char *name; /* esq-image-ls */
};

/* A term, then its meaning, and so on. */
static const char *const variables[] = {
	"ESQ_SANDBOX",
	"The sandbox that a command means when it is given no NAME.",
	"ESQ_ACCEL",
	"The default for `--accel`. With `tcg`, esq never looks at /dev/kvm.",
	"ESQ_QEMU",
	"The qemu-system program to run.",
	"ESQ_CACHE_DIR, ESQ_WHEEL_DIR, PIP_INDEX_URL",
	"The defaults for `--cache-dir`, `--wheel-dir` and `--index-url`.",
	"ESQ_UPSTREAM_PROXY, ESQ_UPSTREAM_CA",
	"The defaults for `--upstream-proxy` and `--upstream-ca`.",
	"XDG_CACHE_HOME, XDG_STATE_HOME, XDG_CONFIG_HOME",
	"Where the files below are, in place of ~/.cache, ~/.local/state and ~/.config.",
	"NO_COLOR",
	"Turns colour off.",
	NULL,
};

static const char *const files[] = {
	"~/.cache/esq",
	"Downloads, prepared images and warm snapshots. It is safe to delete.",
	"~/.local/state/esq",
	"Sandboxes, their checkpoints, and imported images.",
	"~/.config/esq/config.toml, ./.esq.toml",
	"Your settings, and the project's.",
	NULL,
};

/* A formatter would otherwise turn these into typographic ones, which a shell does not take. */
static const char *escape_of(char letter)
{
	switch (letter) {
	case '\\':
		return "\\e";
	case '-':
		return "\\-";
	case '\'':
		return "\\(aq";
	case '"':
		return "\\(dq";
	case '~':
		return "\\(ti";
	case '^':
		return "\\(ha";
	default:
		return NULL;
	}
}

/* Adds text up to its first newline. What stands between backticks is bold. */
static void add_text(struct buf *page, const char *text)
{
	bool bold = false;

	if (*text == '.')
		buf_add_str(page, "\\&");
	for (; *text && *text != '\n'; text++) {
		if (*text == '`') {
			bold = !bold;
			buf_add_str(page, bold ? "\\fB" : "\\fR");
		} else if (escape_of(*text)) {
			buf_add_str(page, escape_of(*text));
		} else {
			buf_add_byte(page, (unsigned char)*text);
		}
	}
}

static void add_between(struct buf *page, const char *before, const char *text, const char *after)
{
	buf_add_str(page, before);
	add_text(page, text);
	buf_add_str(page, after);
}

/* As in help, an empty line parts paragraphs, and a line that starts with a space is an example. */
static void add_description(struct buf *page, const char *text)
{
	bool in_example = false, in_paragraph = true;

	buf_add_str(page, ".SH DESCRIPTION\n");
	for (size_t len; *text; text += len + (text[len] == '\n')) {
		bool example = *text == ' ';

		len = strcspn(text, "\n");
		if (in_example && !example)
			buf_add_str(page, ".EE\n.RE\n");
		if (example && !in_example)
			buf_add_str(page, ".PP\n.RS 4\n.EX\n");
		else if (len && !example && !in_paragraph)
			buf_add_str(page, ".PP\n");
		if (len)
			add_between(page, "", text + strspn(text, " "), "\n");
		in_example = example;
		in_paragraph = len && !example;
	}
	if (in_example)
		buf_add_str(page, ".EE\n.RE\n");
}

static void add_synopsis(struct buf *page, const struct topic *topic)
{
	const struct command *command = topic->command;

	add_between(page, ".SH SYNOPSIS\n\\fB", topic->words, "\\fR");
	if (command->subcommands)
		buf_add_str(page, command->run ? " [COMMAND]" : " COMMAND");
	buf_add_str(page, " [OPTION...]");
	if (command->operands)
		add_between(page, " ", command->operands, "");
	buf_add_byte(page, '\n');
	if (command->alias)
		add_between(page, ".PP\nIt is also called \\fB", command->alias, "\\fR.\n");
}

static void add_subcommands(struct buf *page, const struct topic *topic)
{
	buf_add_str(page, ".SH COMMANDS\n");
	for (const struct command *const *child = topic->command->subcommands; *child; child++) {
		add_between(page, ".TP\n.BR ", topic->name, "\\-");
		add_between(page, "", (*child)->name, " (1)\n");
		add_between(page, "", (*child)->summary, "\n");
	}
}

static void add_options(struct buf *page, const struct command *command)
{
	size_t count;
	AUTO(free) struct given_opt *all = command_options(command, &count);

	buf_add_str(page, ".SH OPTIONS\n");
	for (size_t i = 0; i < count; i++) {
		const struct opt *opt = all[i].opt;

		if (all[i].group && (!i || all[i].group != all[i - 1].group))
			add_between(page, ".SS ", all[i].group->title, "\n");
		buf_add_str(page, ".TP\n");
		if (opt->letter)
			buf_printf(page, "\\fB\\-%c\\fR, ", opt->letter);
		add_between(page, "\\fB\\-\\-", opt->name, "\\fR");
		if (opt->value)
			add_between(page, " \\fI", opt->value, "\\fR");
		add_between(page, "\n", opt->help, "\n");
	}
}

static void add_terms(struct buf *page, const char *title, const char *const *rows)
{
	buf_printf(page, ".SH %s\n", title);
	for (; *rows; rows += 2) {
		add_between(page, ".TP\n\\fB", rows[0], "\\fR\n");
		add_between(page, "", rows[1], "\n");
	}
}

static void add_ending(struct buf *page, const struct topic *topic)
{
	if (topic->parent) {
		add_between(page, ".SH SEE ALSO\n.BR ", topic->parent->name, " (1)\n");
		return;
	}
	add_terms(page, "ENVIRONMENT", variables);
	add_terms(page, "FILES", files);
	buf_add_str(page, ".SH EXIT STATUS\n"
			  "0 for success, 1 for a failure and 2 for bad usage.\n"
			  "A command that runs a program passes on that program's status; see\n"
			  ".BR esq\\-exec (1).\n"
			  ".SH SEE ALSO\n"
			  "The guides in\n"
			  ".IR share/doc/esq ,\n"
			  "under the prefix where esq is installed.\n");
}

/* SOURCE_DATE_EPOCH makes a package reproducible. */
static struct short_text page_date(void)
{
	const char *given = getenv("SOURCE_DATE_EPOCH");
	uint64_t seconds;

	if (!given || !parse_uint(given, 0, UINT32_MAX, &seconds))
		seconds = (uint64_t)time(NULL);
	return format_time((int64_t)seconds);
}

static bool write_page(const char *dir, const struct topic *topic, struct err *err)
{
	const struct command *command = topic->command;
	AUTO(buf_release) struct buf page = { 0 };
	AUTO(free) char *path = xasprintf("%s/%s.1", dir, topic->name);

	buf_add_str(&page, MARK ".TH ");
	for (const char *at = topic->name; *at; at++)
		buf_add_byte(&page, (unsigned char)toupper(*at));
	buf_printf(&page, " 1 %.10s \"esq " ESQ_VERSION "\" \"esq manual\"\n.nh\n.ad l\n",
		   page_date().text);
	add_between(&page, ".SH NAME\n", topic->name, " \\- ");
	add_between(&page, "", command->summary, "\n");
	add_synopsis(&page, topic);
	if (command->description)
		add_description(&page, command->description);
	if (command->subcommands)
		add_subcommands(&page, topic);
	add_options(&page, command);
	add_ending(&page, topic);
	return write_file_atomic(path, page.data, page.len, 0644, err);
}

static bool write_pages(const char *dir, const struct topic *parent, const struct command *command,
			struct err *err)
{
	AUTO(free) char *words =
		parent ? xasprintf("%s %s", parent->words, command->name) : xstrdup(command->name);
	AUTO(free) char *name =
		parent ? xasprintf("%s-%s", parent->name, command->name) : xstrdup(command->name);
	const struct topic topic = { command, parent, words, name };

	for (const struct command *const *child = command->subcommands; child && *child; child++)
		if (!write_pages(dir, &topic, *child, err))
			return false;
	return write_page(dir, &topic, err);
}

bool write_man_pages(const struct command *root, const char *dir, struct err *err)
{
	return make_dirs(dir, err) && write_pages(dir, NULL, root, err);
}
