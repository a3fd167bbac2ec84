/* How code below cmd/ tells the user what it is doing, without printing. Any thread may call. */
#ifndef ESQ_UTIL_REPORT_H
#define ESQ_UTIL_REPORT_H

#include "util/strlist.h"

enum report_level {
	REPORT_DEBUG,
	REPORT_EVENT, /* for the log of a sandbox in the background */
	REPORT_NOTE,
	REPORT_WARNING,
};

struct report_sink {
	bool debug; /* whether REPORT_DEBUG lines are wanted */
	void (*line)(enum report_level level, const char *text);
	void (*progress)(const char *label, uint64_t done, uint64_t total);
};

/* Call before any thread starts. Without a sink, reports are dropped. */
void report_set_sink(const struct report_sink *sink);
bool report_debugging(void);
void report_set_debugging(bool debug);

/* A further sink, for whoever started this process. It gets one call at a time. NULL ends it. */
void report_set_relay(const struct report_sink *sink);

/* Notes and warnings as values. Zero is empty. */
struct reports {
	struct strlist notes, warnings;
	struct reports *outer;
};

/* This thread's notes and warnings go to the list, once each, and to no sink. Calls may nest. */
void reports_begin(struct reports *reports);
void reports_end(struct reports *reports);

/* Reports them again, after reports_end. */
void reports_pass_on(const struct reports *reports);
void reports_release(struct reports *reports);
#define auto_reports_release reports_release

/* One line each, with no newline. Control characters are made harmless. */
void report_line(enum report_level level, const char *text);
void report_debug(const char *format, ...) PRINTF(1, 2);
void report_event(const char *format, ...) PRINTF(1, 2);
void report_note(const char *format, ...) PRINTF(1, 2);
void report_warning(const char *format, ...) PRINTF(1, 2);

/* Bytes done; total is 0 if unknown. A NULL label ends the bar. */
void report_progress(const char *label, uint64_t done, uint64_t total);

#endif
