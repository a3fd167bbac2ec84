#include "cmd/cli/output.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "sandbox/errors.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define ERASE_LINE "\r\033[K"
#define REDRAW_MS 100
#define BAR_CELLS 24

enum colour {
	RED = 31,
	YELLOW = 33,
	CYAN = 36
};

static bool on_terminal;
static bool use_colour;
static _Atomic bool is_log;
static int64_t started_ms;
static int stdout_errno;
static cJSON *held_result;

static pthread_mutex_t stderr_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	char *label; /* NULL while nothing is in progress */
	bool visible;
	int64_t drawn_ms;
} bar;

static void erase_bar(void)
{
	if (bar.visible)
		write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
	bar.visible = false;
}

/* While a guest's command has the terminal, it is raw and a newline does not return. */
static void end_line(struct buf *line)
{
	struct termios mode;
	bool raw = tcgetattr(STDERR_FILENO, &mode) == 0 && !(mode.c_oflag & OPOST);

	buf_add_str(line, raw ? "\r\n" : "\n");
}

/* In one write, so that the lines of threads and processes do not mix. */
static void write_stderr(const struct buf *lines)
{
	pthread_mutex_lock(&stderr_lock);
	erase_bar();
	write_all(STDERR_FILENO, lines->data, lines->len);
	pthread_mutex_unlock(&stderr_lock);
}

static void add_tag(struct buf *line, enum colour colour, const char *tag)
{
	if (use_colour)
		buf_printf(line, "\033[1;%dm%s\033[0m ", colour, tag);
	else
		buf_printf(line, "%s ", tag);
}

static void print_report(enum report_level level, const char *text)
{
	AUTO(buf_release) struct buf line = { 0 };

	if (level == REPORT_EVENT && !is_log && !report_debugging())
		return;
	if (is_log)
		buf_printf(&line, "%s ", format_time(time(NULL)).text);
	else
		buf_add_str(&line, "esq: ");
	if (level == REPORT_WARNING)
		add_tag(&line, YELLOW, "warning:");
	if (level == REPORT_DEBUG)
		buf_printf(&line, "[%7.3f] ", (double)(now_ms() - started_ms) / 1000);
	buf_add_str(&line, text);
	end_line(&line);
	write_stderr(&line);
}

static size_t text_width(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += !utf8_is_continuation(*text);
	return width;
}

static size_t terminal_width(void)
{
	struct winsize size;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

static void add_meter(struct buf *meter, uint64_t done, uint64_t total)
{
	if (!total) {
		buf_printf(meter, " %s", format_size(done).text);
		return;
	}

	double share = (double)MIN(done, total) / (double)total;

	buf_add_str(meter, " [");
	for (int cell = 0; cell < BAR_CELLS; cell++)
		buf_add_byte(meter, cell < (int)(share * BAR_CELLS) ? '#' : '-');
	buf_printf(meter, "] %3d%% of %s", (int)(share * 100), format_size(total).text);
}

static void draw_bar(uint64_t done, uint64_t total)
{
	AUTO(buf_release) struct buf meter = { 0 };
	AUTO(buf_release) struct buf line = { 0 };
	/* A line that wraps cannot be erased. */
	size_t room = terminal_width() - 1;

	add_meter(&meter, done, total);
	buf_consume(&meter, meter.len - MIN(meter.len, room));
	text_add_one_line(&line, bar.label);
	buf_truncate(&line, utf8_valid_prefix(line.data, MIN(line.len, room - meter.len)));

	AUTO(free) char *text = xasprintf("\r%s%s\033[K", buf_str(&line), buf_str(&meter));

	write_all(STDERR_FILENO, text, strlen(text));
	bar.visible = true;
	bar.drawn_ms = now_ms();
}

/* Off a terminal, each task gets one line as it starts. */
static void print_progress(const char *label, uint64_t done, uint64_t total)
{
	pthread_mutex_lock(&stderr_lock);

	bool starts = label && (!bar.label || !streq(label, bar.label));

	if (starts || !label) {
		erase_bar();
		free(bar.label);
		bar.label = label ? xstrdup(label) : NULL;
	}
	if (label && on_terminal && (!bar.visible || now_ms() - bar.drawn_ms >= REDRAW_MS))
		draw_bar(done, total);
	pthread_mutex_unlock(&stderr_lock);
	if (!starts || on_terminal)
		return;

	AUTO(buf_release) struct buf line = { 0 };

	text_add_one_line(&line, label);
	if (total)
		buf_printf(&line, " (%s)", format_size(total).text);
	print_report(REPORT_NOTE, buf_str(&line));
}

void output_become_log(void)
{
	is_log = true;
}

void output_init(bool debug)
{
	const char *term = getenv("TERM");
	const char *no_colour = getenv("NO_COLOR");

	on_terminal = isatty(STDERR_FILENO) && !(term && streq(term, "dumb"));
	use_colour = on_terminal && !(no_colour && *no_colour);
	started_ms = now_ms();
	report_set_sink(&(struct report_sink){ debug, print_report, print_progress });
}

static void flush_stdout(void)
{
	if (fflush(stdout) != 0 && !stdout_errno)
		stdout_errno = errno;
}

/* stdio would forget why a write failed. */
static void write_stdout(const struct buf *text)
{
	flush_stdout();
	if (!write_all(STDOUT_FILENO, text->data, text->len) && !stdout_errno)
		stdout_errno = errno;
}

bool output_finish(struct err *err)
{
	AUTO(cJSON_Delete) cJSON *result = take_ptr(&held_result);

	if (result)
		print_json(result);
	print_progress(NULL, 0, 0);
	flush_stdout();
	if (stdout_errno) {
		err_sys(err, stdout_errno, "cannot write to stdout");
		err->hint[0] = '\0';
		return false;
	}
	return !ferror(stdout) || err_set(err, ERR_FAILED, "cannot write to stdout");
}

void print_failure(const struct err *err)
{
	AUTO(buf_release) struct buf lines = { 0 };

	flush_stdout();
	if (is_log)
		buf_printf(&lines, "%s ", format_time(time(NULL)).text);
	add_tag(&lines, RED, "esq:");
	text_add_one_line(&lines, err->message);
	end_line(&lines);
	for (const char *line = err->detail; *line;) {
		size_t len = strcspn(line, "\n");

		buf_add_str(&lines, "  | ");
		text_add_printable(&lines, line, len);
		end_line(&lines);
		line += len + (line[len] == '\n');
	}
	if (*err->hint) {
		add_tag(&lines, CYAN, "hint:");
		text_add_one_line(&lines, err->hint);
		end_line(&lines);
	}
	write_stderr(&lines);
}

void print_json(const cJSON *value)
{
	AUTO(buf_release) struct buf line = { 0 };

	json_print(&line, value);
	buf_add_byte(&line, '\n');
	write_stdout(&line);
}

void print_json_at_end(const cJSON *object)
{
	held_result = cJSON_Duplicate(object, true);
}

void print_json_failure(const struct err *err)
{
	AUTO(cJSON_Delete) cJSON *object =
		held_result ? take_ptr(&held_result) : cJSON_CreateObject();

	error_to_json(object, err);
	print_json(object);
}

void print_table(const struct strlist *cells, size_t columns)
{
	AUTO(strlist_release) struct strlist safe = { 0 };
	AUTO(free) size_t *widths = xcalloc(columns, sizeof(*widths));
	AUTO(buf_release) struct buf text = { 0 };
	size_t gap = 0;

	for (size_t i = 0; i < cells->count; i++) {
		text_add_one_line(&text, cells->items[i]);
		widths[i % columns] = MAX(widths[i % columns], text_width(buf_str(&text)));
		strlist_add_owned(&safe, buf_detach(&text));
	}
	for (size_t i = 0; i < safe.count; i++) {
		const char *cell = safe.items[i];

		/* The gap waits for a cell with text, so that no line ends in spaces. */
		if (*cell) {
			buf_printf(&text, "%*s%s", (int)gap, "", cell);
			gap = 0;
		}
		gap += widths[i % columns] - text_width(cell) + 2;
		if ((i + 1) % columns == 0 || i + 1 == safe.count) {
			buf_add_byte(&text, '\n');
			gap = 0;
		}
	}
	write_stdout(&text);
}

char *field_text(const cJSON *value)
{
	AUTO(strlist_release) struct strlist items = { 0 };
	int64_t bytes;

	if (json_strings(value, &items) && items.count)
		return strlist_join(&items, ",");
	if (json_int(value, 0, JSON_MAX_INT, &bytes))
		return xstrdup(format_size((uint64_t)bytes).text);
	if (cJSON_IsBool(value))
		return xstrdup(cJSON_IsTrue(value) ? "yes" : "no");
	return xstrdup(json_string(value) && *json_string(value) ? json_string(value) : "-");
}
