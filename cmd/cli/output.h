/* Everything that esq prints: results on stdout; progress, warnings and errors on stderr. */
#ifndef ESQ_CMD_CLI_OUTPUT_H
#define ESQ_CMD_CLI_OUTPUT_H

#include "util/json.h"
#include "util/strlist.h"

/* Sends util/report.h to stderr. */
void output_init(bool debug);

/* From now on stderr is a log: each line has its time, and events are shown. */
void output_become_log(void);

/* Ends any progress bar and flushes stdout. False if any write to stdout failed. */
bool output_finish(struct err *err);

void print_failure(const struct err *err);

/* One line on stdout, flushed. */
void print_json(const cJSON *value);

/* For a result after which the command may yet fail, so that stdout has one object either way. */
void print_json_at_end(const cJSON *object);
void print_json_failure(const struct err *err);

/* Prints cells row by row in aligned columns, each made safe for a terminal. */
void print_table(const struct strlist *cells, size_t columns);

/* A JSON field for people: a number is a size, and nothing is "-". The caller frees it. */
char *field_text(const cJSON *value);

#endif
