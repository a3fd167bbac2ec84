/*
 * Records are the messages that host and agent exchange: size (4 bytes, big-endian), type (1), then
 * fields of tag (1), size (4) and bytes. A reader passes over tags that it does not know, so a
 * record can grow. A tag may repeat.
 */
#ifndef ESQ_MUX_RECORD_H
#define ESQ_MUX_RECORD_H

#include "mux/frame.h"
#include "util/strlist.h"

#define RECORD_HEADER_SIZE 5

struct record {
	uint8_t type;
	const char *fields; /* borrowed from the input */
	size_t size; /* of the fields; the whole is RECORD_HEADER_SIZE more */
};

struct field {
	uint8_t tag;
	const char *data;
	size_t size;
};

/* Appends a record to out. Pass record_begin's result to record_end, consuming nothing between. */
size_t record_begin(struct buf *out, uint8_t type);
void record_add(struct buf *out, uint8_t tag, const void *data, size_t size);
void record_add_number(struct buf *out, uint8_t tag, uint64_t number);
void record_add_string(struct buf *out, uint8_t tag, const char *text); /* NULL adds nothing */
void record_add_strings(struct buf *out, uint8_t tag, const char *const *texts);
void record_end(struct buf *out, size_t start);

/* Checks the record at the start of input, and that each of its fields lies within it. */
enum parse record_parse(const char *input, size_t len, size_t max_size, struct record *record);

/* Steps through the fields; *cursor starts at 0. */
bool record_next(const struct record *record, size_t *cursor, struct field *field);

/* The first field with that tag. */
bool record_find(const struct record *record, uint8_t tag, struct field *field);

/* 0 if the field is missing or no number. */
uint64_t record_number(const struct record *record, uint8_t tag);

/* A copy that the caller frees, cut at any NUL; NULL if the field is missing. */
char *record_string(const struct record *record, uint8_t tag);
void record_strings(const struct record *record, uint8_t tag, struct strlist *texts);

#endif
