#include "util/report.h"

#include "util/text.h"

static struct report_sink current;

void report_set_sink(const struct report_sink *sink)
{
	current = sink ? *sink : (struct report_sink){ 0 };
}

bool report_debugging(void)
{
	return current.debug;
}

PRINTF(2, 0) static void report(enum report_level level, const char *format, va_list args)
{
	if (!current.line || (level == REPORT_DEBUG && !current.debug))
		return;

	int saved = errno;
	char *text = xvasprintf(format, args);
	struct buf line = { 0 };

	text_add_one_line(&line, text);
	current.line(level, buf_str(&line));
	buf_release(&line);
	free(text);
	errno = saved;
}

void report_debug(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(REPORT_DEBUG, format, args);
	va_end(args);
}

void report_event(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(REPORT_EVENT, format, args);
	va_end(args);
}

void report_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(REPORT_NOTE, format, args);
	va_end(args);
}

void report_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(REPORT_WARNING, format, args);
	va_end(args);
}

void report_progress(const char *label, uint64_t done, uint64_t total)
{
	if (current.progress)
		current.progress(label, done, total);
}
