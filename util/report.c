#include "util/report.h"

#include <pthread.h>

#include "util/text.h"

static struct report_sink current, relay;
static pthread_mutex_t relay_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct reports *gathering;

void report_set_sink(const struct report_sink *sink)
{
	current = sink ? *sink : (struct report_sink){ 0 };
}

bool report_debugging(void)
{
	return current.debug;
}

void report_set_debugging(bool debug)
{
	current.debug = debug;
}

void report_set_relay(const struct report_sink *sink)
{
	pthread_mutex_lock(&relay_lock);
	relay = sink ? *sink : (struct report_sink){ 0 };
	pthread_mutex_unlock(&relay_lock);
}

void reports_begin(struct reports *reports)
{
	reports->outer = gathering;
	gathering = reports;
}

void reports_end(struct reports *reports)
{
	gathering = reports->outer;
}

void reports_pass_on(const struct reports *reports)
{
	for (size_t i = 0; i < reports->notes.count; i++)
		report_line(REPORT_NOTE, reports->notes.items[i]);
	for (size_t i = 0; i < reports->warnings.count; i++)
		report_line(REPORT_WARNING, reports->warnings.items[i]);
}

void reports_release(struct reports *reports)
{
	strlist_release(&reports->notes);
	strlist_release(&reports->warnings);
}

static void deliver(enum report_level level, const char *line)
{
	if (gathering && level >= REPORT_NOTE) {
		struct strlist *list =
			level == REPORT_NOTE ? &gathering->notes : &gathering->warnings;

		if (!strlist_contains(list, line))
			strlist_add(list, line);
		return;
	}
	if (current.line)
		current.line(level, line);
	pthread_mutex_lock(&relay_lock);
	if (relay.line)
		relay.line(level, line);
	pthread_mutex_unlock(&relay_lock);
}

void report_line(enum report_level level, const char *text)
{
	int saved = errno;
	struct buf line = { 0 };

	text_add_one_line(&line, text);
	if (level != REPORT_DEBUG || current.debug)
		deliver(level, buf_str(&line));
	buf_release(&line);
	errno = saved;
}

PRINTF(2, 0) static void report(enum report_level level, const char *format, va_list args)
{
	int saved = errno;
	AUTO(free) char *text = xvasprintf(format, args);

	errno = saved;
	report_line(level, text);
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
	pthread_mutex_lock(&relay_lock);
	if (relay.progress)
		relay.progress(label, done, total);
	pthread_mutex_unlock(&relay_lock);
}
