#include "util/toml.h"

#include "util/strlist.h"
#include "util/text.h"
#include "util/toml_scan.h"

void toml_free(struct toml *value)
{
	while (value) {
		struct toml *next = value->next;

		toml_free(value->first);
		free(value->key);
		free(value->text);
		free(value);
		value = next;
	}
}

struct toml *toml_get(const struct toml *table, const char *key)
{
	struct toml *child = table->first;

	while (child && !streq(child->key, key))
		child = child->next;
	return child;
}

/* The child starts as a table. */
static struct toml *add_child(struct toml_scanner *scanner, struct toml *parent, const char *key,
			      enum toml_origin origin)
{
	size_t keys = 0;

	for (const struct toml *other = parent->first; key && other; other = other->next)
		keys++;
	if (parent->depth == TOML_MAX_DEPTH || keys == TOML_MAX_KEYS) {
		toml_refuse(scanner, "the limits are %d levels, and %d keys in a table",
			    TOML_MAX_DEPTH, TOML_MAX_KEYS);
		return NULL;
	}

	struct toml *child = xmalloc(sizeof(*child));

	*child = (struct toml){ TOML_TABLE, origin, key ? xstrdup(key) : NULL,
				.line = scanner->line, .depth = parent->depth + 1 };
	*(parent->last ? &parent->last->next : &parent->first) = child;
	return parent->last = child;
}

static struct toml *refuse_repeat(struct toml_scanner *scanner, const struct toml *earlier)
{
	toml_refuse(scanner, "'%.100s' was already set on line %u", earlier->key, earlier->line);
	return NULL;
}

static bool scan_path(struct toml_scanner *scanner, struct strlist *path)
{
	do {
		toml_skip_blanks(scanner);

		char *part = toml_scan_key(scanner);

		if (!part)
			return false;
		strlist_add_owned(path, part);
		toml_skip_blanks(scanner);
	} while (toml_take(scanner, "."));
	return true;
}

static struct toml *enter_dotted(struct toml_scanner *scanner, struct toml *table, const char *key)
{
	struct toml *child = toml_get(table, key);

	if (!child)
		return add_child(scanner, table, key, TOML_DOTTED_KEY);
	if (child->origin == TOML_LITERAL || child->origin == TOML_HEADER)
		return refuse_repeat(scanner, child);
	child->origin = TOML_DOTTED_KEY;
	return child;
}

static bool read_value(struct toml_scanner *scanner, struct toml *value);

static bool read_pair(struct toml_scanner *scanner, struct toml *table)
{
	AUTO(strlist_release) struct strlist path = { 0 };

	if (!scan_path(scanner, &path))
		return false;

	const char *key = path.items[path.count - 1];

	if (!toml_take(scanner, "="))
		return toml_refuse(scanner, "'%.100s' must be followed by = and a value", key);
	for (size_t i = 0; table && i + 1 < path.count; i++)
		table = enter_dotted(scanner, table, path.items[i]);
	if (!table)
		return false;

	struct toml *earlier = toml_get(table, key);
	struct toml *value = earlier ? refuse_repeat(scanner, earlier)
				     : add_child(scanner, table, key, TOML_LITERAL);

	toml_skip_blanks(scanner);
	return value && (read_value(scanner, value) || err_wrap(scanner->err, "%.100s", key));
}

static bool read_array(struct toml_scanner *scanner, struct toml *array)
{
	array->type = TOML_ARRAY;
	do {
		toml_skip_lines(scanner);
		if (*scanner->at == ']')
			break;

		struct toml *item = add_child(scanner, array, NULL, TOML_LITERAL);

		if (!item || !read_value(scanner, item))
			return false;
		toml_skip_lines(scanner);
	} while (toml_take(scanner, ","));
	return toml_take(scanner, "]") || toml_refuse(scanner, "a list lacks a comma, or its ]");
}

static bool read_inline_table(struct toml_scanner *scanner, struct toml *table)
{
	toml_skip_blanks(scanner);
	if (toml_take(scanner, "}"))
		return true;
	do {
		if (!read_pair(scanner, table))
			return false;
		toml_skip_blanks(scanner);
	} while (toml_take(scanner, ","));
	return toml_take(scanner, "}") || toml_refuse(scanner, "a table lacks a comma, or its }");
}

static bool read_value(struct toml_scanner *scanner, struct toml *value)
{
	if (toml_take(scanner, "["))
		return read_array(scanner, value);
	if (toml_take(scanner, "{"))
		return read_inline_table(scanner, value);
	return toml_scan_scalar(scanner, value);
}

static struct toml *enter_parent(struct toml_scanner *scanner, struct toml *table, const char *key)
{
	struct toml *child = toml_get(table, key);

	if (!child)
		return add_child(scanner, table, key, TOML_HEADER_PARENT);
	if (child->origin == TOML_LITERAL)
		return refuse_repeat(scanner, child);
	return child->type == TOML_ARRAY ? child->last : child;
}

static struct toml *open_table(struct toml_scanner *scanner, struct toml *parent, const char *key)
{
	struct toml *table = toml_get(parent, key);

	if (!table)
		return add_child(scanner, parent, key, TOML_HEADER);
	if (table->origin != TOML_HEADER_PARENT)
		return refuse_repeat(scanner, table);
	table->origin = TOML_HEADER;
	table->line = scanner->line;
	return table;
}

static struct toml *open_item(struct toml_scanner *scanner, struct toml *parent, const char *key)
{
	struct toml *array = toml_get(parent, key);

	if (array && (array->type != TOML_ARRAY || array->origin != TOML_HEADER))
		return refuse_repeat(scanner, array);
	if (!array && !(array = add_child(scanner, parent, key, TOML_HEADER)))
		return NULL;
	array->type = TOML_ARRAY;
	return add_child(scanner, array, NULL, TOML_HEADER);
}

/* Returns the table that the next keys belong to. */
static struct toml *read_header(struct toml_scanner *scanner, struct toml *table)
{
	AUTO(strlist_release) struct strlist path = { 0 };
	bool is_item = toml_take(scanner, "[");

	if (!scan_path(scanner, &path))
		return NULL;
	if (!toml_take(scanner, is_item ? "]]" : "]")) {
		toml_refuse(scanner, "a table's name lacks its closing bracket");
		return NULL;
	}
	for (size_t i = 0; table && i + 1 < path.count; i++)
		table = enter_parent(scanner, table, path.items[i]);
	if (!table)
		return NULL;
	return (is_item ? open_item : open_table)(scanner, table, path.items[path.count - 1]);
}

static bool read_document(struct toml_scanner *scanner, struct toml *root)
{
	struct toml *table = root;

	for (toml_skip_lines(scanner); *scanner->at; toml_skip_lines(scanner)) {
		if (toml_take(scanner, "["))
			table = read_header(scanner, root);
		else if (!read_pair(scanner, table))
			return false;
		if (!table)
			return false;
		toml_skip_comment(scanner);
		if (*scanner->at && *scanner->at != '\n')
			return toml_refuse(scanner, "the line goes on where it should end");
	}
	return true;
}

static bool is_control(char byte)
{
	return (unsigned char)byte < ' ' || byte == 0x7f;
}

static bool check_characters(struct toml_scanner *scanner, const char *text, size_t len)
{
	size_t valid = utf8_valid_prefix(text, len);

	for (size_t i = 0; i < valid; i++) {
		scanner->line += text[i] == '\n';
		if (is_control(text[i]) && text[i] != '\n' && text[i] != '\t')
			return toml_refuse(scanner, "it has the control character U+%04X",
					   (unsigned)text[i]);
	}
	if (valid < len) {
		toml_refuse(scanner, "it is not UTF-8");
		return err_hint(scanner->err, "save the file as UTF-8");
	}
	scanner->line = 1;
	return true;
}

static bool has_no_break_space(const char *text, unsigned line)
{
	for (; line > 1 && strchr(text, '\n'); line--)
		text = strchr(text, '\n') + 1;
	return memmem(text, strcspn(text, "\n"), "\xc2\xa0", 2);
}

struct toml *toml_parse(const char *text, size_t len, const char *name, struct err *err)
{
	AUTO(free) char *terminated = xstrndup(text, len);
	AUTO(toml_free) struct toml *root = xcalloc(1, sizeof(*root));
	struct toml_scanner scanner = { terminated, 1, err };

	root->type = TOML_TABLE;
	if (check_characters(&scanner, text, len) && read_document(&scanner, root))
		return take_ptr(&root);
	if (has_no_break_space(terminated, scanner.line))
		err_hint(err,
			 "that line has a no-break space, as copied from a page: type it again");
	err_wrap(err, "%s:%u", name, scanner.line);
	return NULL;
}

void toml_add_quoted(struct buf *out, const char *text)
{
	buf_add_byte(out, '"');
	for (; *text; text++) {
		if (is_control(*text))
			buf_printf(out, "\\u%04X", (unsigned)*text);
		else
			buf_printf(out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
	}
	buf_add_byte(out, '"');
}
