#include "mux/cow.h"

#include <string.h>

#include "util/bytes.h"

#define BASE_BYTES (1 + 4 + sizeof((struct cow_base){ 0 }.digest))

void cow_base_add(struct buf *out, const struct cow_base *base)
{
	char bytes[BASE_BYTES] = { (char)base->kind };

	if (base->kind == BASE_BY_TIME) {
		record_add_number(out, COW_TAG_STAMP, base->since);
		record_add_number(out, COW_TAG_EXISTED, base->existed);
		return;
	}
	store_be32(bytes + 1, base->mode);
	memcpy(bytes + 5, base->digest, sizeof(base->digest));
	record_add(out, COW_TAG_BASE, bytes, sizeof(bytes));
}

struct cow_base cow_base_of(const struct record *record)
{
	struct field field;

	if (!record_find(record, COW_TAG_BASE, &field))
		return (struct cow_base){
			.kind = BASE_BY_TIME,
			.since = record_number(record, COW_TAG_STAMP),
			.existed = record_number(record, COW_TAG_EXISTED),
		};
	if (field.size != BASE_BYTES || *field.data <= BASE_UNKNOWN || *field.data > BASE_INODE)
		return (struct cow_base){ BASE_UNKNOWN };

	struct cow_base base = { (enum cow_base_kind)field.data[0], load_be32(field.data + 1) };

	memcpy(base.digest, field.data + 5, sizeof(base.digest));
	return base;
}

struct cow_base cow_base_below(const struct cow_base *above)
{
	if (above->kind == BASE_BY_TIME)
		return (struct cow_base){ .kind = BASE_BY_TIME, .since = above->since };
	return (struct cow_base){ above->kind == BASE_UNKNOWN ? BASE_UNKNOWN : BASE_ABSENT };
}

void cow_add_shadow(struct buf *out, const char *path, const struct cow_base *base)
{
	size_t start = record_begin(out, COW_SHADOW);

	record_add_string(out, COW_TAG_PATH, path);
	cow_base_add(out, base);
	record_end(out, start);
}

void cow_add_format(struct buf *out)
{
	size_t start = record_begin(out, COW_FORMAT);

	record_add_number(out, COW_TAG_STAMP, COW_VERSION);
	record_end(out, start);
}
