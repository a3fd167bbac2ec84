#include "mux/record.h"

#include <string.h>

#include "util/bytes.h"

#define FIELD_HEADER_SIZE 5

size_t record_begin(struct buf *out, uint8_t type)
{
	const uint8_t header[RECORD_HEADER_SIZE] = { 0, 0, 0, 0, type };
	size_t start = out->len;

	buf_add(out, header, sizeof(header));
	return start;
}

void record_add(struct buf *out, uint8_t tag, const void *data, size_t size)
{
	uint8_t header[FIELD_HEADER_SIZE] = { tag };

	store_be32(header + 1, (uint32_t)size);
	buf_add(out, header, sizeof(header));
	buf_add(out, data, size);
}

void record_add_number(struct buf *out, uint8_t tag, uint64_t number)
{
	uint8_t bytes[8];

	store_be64(bytes, number);
	record_add(out, tag, bytes, sizeof(bytes));
}

void record_add_string(struct buf *out, uint8_t tag, const char *text)
{
	if (text)
		record_add(out, tag, text, strlen(text));
}

void record_add_strings(struct buf *out, uint8_t tag, const char *const *texts)
{
	for (; texts && *texts; texts++)
		record_add_string(out, tag, *texts);
}

void record_end(struct buf *out, size_t start)
{
	store_be32(out->data + start, (uint32_t)(out->len - start - RECORD_HEADER_SIZE));
}

bool record_next(const struct record *record, size_t *cursor, struct field *field)
{
	size_t left = record->size - *cursor;
	const char *at = record->fields + *cursor;

	if (left < FIELD_HEADER_SIZE || load_be32(at + 1) > left - FIELD_HEADER_SIZE)
		return false;
	*field = (struct field){
		.tag = (uint8_t)at[0],
		.data = at + FIELD_HEADER_SIZE,
		.size = load_be32(at + 1),
	};
	*cursor += FIELD_HEADER_SIZE + field->size;
	return true;
}

enum parse record_parse(const char *input, size_t len, size_t max_size, struct record *record)
{
	struct field field;
	size_t cursor = 0;

	if (len < RECORD_HEADER_SIZE)
		return PARSE_MORE;

	size_t size = load_be32(input);

	if (size > max_size)
		return PARSE_BAD;
	if (len - RECORD_HEADER_SIZE < size)
		return PARSE_MORE;
	*record = (struct record){
		.type = (uint8_t)input[4],
		.fields = input + RECORD_HEADER_SIZE,
		.size = size,
	};
	while (record_next(record, &cursor, &field))
		;
	return cursor == size ? PARSE_OK : PARSE_BAD;
}

bool record_find(const struct record *record, uint8_t tag, struct field *field)
{
	for (size_t cursor = 0; record_next(record, &cursor, field);)
		if (field->tag == tag)
			return true;
	return false;
}

uint64_t record_number(const struct record *record, uint8_t tag)
{
	struct field field;

	return record_find(record, tag, &field) && field.size == 8 ? load_be64(field.data) : 0;
}

char *record_string(const struct record *record, uint8_t tag)
{
	struct field field;

	return record_find(record, tag, &field) ? xstrndup(field.data, field.size) : NULL;
}

void record_strings(const struct record *record, uint8_t tag, struct strlist *texts)
{
	struct field field;

	for (size_t cursor = 0; record_next(record, &cursor, &field);)
		if (field.tag == tag)
			strlist_add_owned(texts, xstrndup(field.data, field.size));
}
