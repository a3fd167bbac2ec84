#include "image/containerfile/containerfile.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "image/containerfile/words.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

#define COPY_FLAGS " --chown= --chmod= --exclude= --link"

static const struct keyword {
	const char *word;
	enum instruction_kind kind;
	const char *flags; /* each after a space, and with a = if it needs a value */
} keywords[] = {
	{ "FROM", INSTRUCTION_FROM, " --platform=" },
	{ "ARG", INSTRUCTION_ARG },
	{ "ENV", INSTRUCTION_ENV },
	{ "USER", INSTRUCTION_USER },
	{ "WORKDIR", INSTRUCTION_WORKDIR },
	{ "SHELL", INSTRUCTION_SHELL },
	{ "RUN", INSTRUCTION_RUN, " --mount= --network= --security=" },
	{ "COPY", INSTRUCTION_COPY, COPY_FLAGS " --from= --parents" },
	{ "ADD", INSTRUCTION_ADD, COPY_FLAGS " --checksum= --keep-git-dir --unpack" },
	{ "CMD", INSTRUCTION_FOR_CONTAINERS },
	{ "ENTRYPOINT", INSTRUCTION_FOR_CONTAINERS },
	{ "EXPOSE", INSTRUCTION_FOR_CONTAINERS },
	{ "HEALTHCHECK", INSTRUCTION_FOR_CONTAINERS },
	{ "LABEL", INSTRUCTION_FOR_CONTAINERS },
	{ "MAINTAINER", INSTRUCTION_FOR_CONTAINERS },
	{ "STOPSIGNAL", INSTRUCTION_FOR_CONTAINERS },
	{ "VOLUME", INSTRUCTION_FOR_CONTAINERS },
};

struct reader {
	const char *at, *end;
	unsigned line; /* the last one that was read */
	char escape;
	bool past_directives;
};

bool instruction_blame(const struct instruction *instruction, struct err *err)
{
	return err_wrap(err, "%s:%u", instruction->file, instruction->line);
}

static char *next_line(struct reader *reader, struct err *err)
{
	size_t left = (size_t)(reader->end - reader->at);
	const char *start = reader->at, *newline = memchr(start, '\n', left);
	size_t len = newline ? (size_t)(newline - start) : left;

	reader->at += len + (newline != NULL);
	reader->line++;
	if (!memchr(start, '\0', len))
		return xstrndup(start, len);
	err_set(err, ERR_INVALID, "this is not text: it has a NUL byte");
	return NULL;
}

static const struct keyword *read_keyword(const char **at, struct err *err)
{
	AUTO(free) char *word = containerfile_take_word(at, 0);
	AUTO(strlist_release) struct strlist known = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
		if (strcasecmp(word, keywords[i].word) == 0)
			return &keywords[i];
		strlist_add(&known, keywords[i].word);
	}

	const char *near = nearest_word(word, strlist_vector(&known));

	err_set(err, ERR_INVALID, "there is no instruction '%.40s'", word);
	if (near)
		err_hint(err, "did you mean %s?", near);
	else
		err_hint(err, "if it goes on from the line before, end that line with \\");
	return NULL;
}

static bool read_flag(struct instruction *instruction, const char *known, const char **at,
		      struct err *err)
{
	AUTO(free) char *flag = containerfile_take_word(at, instruction->escape);
	size_t len = strcspn(flag, "=");
	AUTO(free) char *name = xasprintf(" %.*s", (int)len, flag);
	const char *found = known ? strstr(known, name) : NULL;

	if (!found || !strchr(" =", found[len + 1])) {
		err_set(err, ERR_INVALID, "esq has no flag %.60s for %s", name + 1,
			instruction->keyword);
		return known && err_hint(err, "it takes%s", known);
	}
	if (found[len + 1] == '=' && !flag[len])
		return err_set(err, ERR_INVALID, "write %s=VALUE", flag);
	strlist_printf(&instruction->flags, "%s%s", flag + strlen("--"), flag[len] ? "" : "=true");
	return true;
}

/* Where the name starts in a word such as 3<<-"EOF", or NULL. A shift, as in 1 << 4, has none. */
static const char *marker_name(const char *text)
{
	const char *name = skip_prefix(text + strspn(text, "0123456789"), "<<");

	if (!name)
		return NULL;
	name += *name == '-';
	name += strspn(name, BLANKS);
	return *name && !isdigit((unsigned char)*name) && !strchr("<$(=", *name) ? name : NULL;
}

size_t here_marker_length(const char *text)
{
	const char *name = marker_name(text);

	return name ? (size_t)(name - text) + strcspn(name, BLANKS) : 0;
}

static bool read_body(struct reader *reader, struct here_document *document, bool drops_tabs,
		      struct err *err)
{
	AUTO(buf_release) struct buf body = { 0 };

	while (reader->at < reader->end) {
		AUTO(free) char *line = next_line(reader, err);

		if (!line)
			return false;

		const char *start = line + (drops_tabs ? strspn(line, "\t") : 0);

		if (streq(start, document->name)) {
			document->body = buf_detach(&body);
			return true;
		}
		buf_printf(&body, "%s\n", start);
	}
	err_set(err, ERR_INVALID, "its here-document has no end");
	return err_hint(err, "end it with a line that has only %.60s", document->name);
}

static bool read_document(struct reader *reader, struct instruction *instruction,
			  const char *marker, struct err *err)
{
	AUTO(buf_release) struct buf name = { 0 };
	bool is_quoted = false;

	for (const char *at = marker_name(marker); !strchr(BLANKS, *at); at++)
		if (strchr("\"'\\", *at))
			is_quoted = true;
		else
			buf_add_byte(&name, (unsigned char)*at);
	instruction->documents =
		xreallocarray(instruction->documents, ++instruction->document_count,
			      sizeof(struct here_document));

	struct here_document *document = &instruction->documents[instruction->document_count - 1];

	*document = (struct here_document){ buf_detach(&name), NULL, is_quoted };
	return read_body(reader, document, strchr(marker, '<')[2] == '-', err);
}

static bool read_documents(struct reader *reader, struct instruction *instruction, struct err *err)
{
	for (const char *at = instruction->text; *at;) {
		if (here_marker_length(at) && !read_document(reader, instruction, at, err))
			return false;
		at += here_marker_length(at);
		free(containerfile_take_word(&at, '\\'));
	}
	return true;
}

static void read_items(struct instruction *instruction)
{
	const char *text = instruction->text;
	AUTO(cJSON_Delete) cJSON *array =
		*text == '[' ? json_parse(text, strlen(text), &(struct err){ 0 }) : NULL;

	if (!json_strings(array, &instruction->items))
		strlist_release(&instruction->items);
}

static bool read_instruction(struct reader *reader, struct instruction *instruction, const char *at,
			     struct err *err)
{
	size_t len = strcspn(at, BLANKS);

	instruction->is_trigger = len == strlen("ONBUILD") && !strncasecmp(at, "ONBUILD", len);
	if (instruction->is_trigger)
		at += len + strspn(at + len, BLANKS);

	const struct keyword *keyword = read_keyword(&at, err);

	if (!keyword)
		return false;
	instruction->kind = keyword->kind;
	instruction->keyword = keyword->word;
	if (keyword->kind == INSTRUCTION_FOR_CONTAINERS)
		return true;
	if (instruction->is_trigger && keyword->kind == INSTRUCTION_FROM)
		return err_set(err, ERR_INVALID, "FROM cannot follow ONBUILD");
	while (skip_prefix(at, "--"))
		if (!read_flag(instruction, keyword->flags, &at, err))
			return false;
	if (!*at)
		return err_set(err, ERR_INVALID, "%s needs an argument", instruction->keyword);
	instruction->text = xstrdup(at);
	if (instruction->kind < INSTRUCTION_SHELL)
		return true;
	read_items(instruction);
	if (instruction->items.count)
		return true;
	if (instruction->kind == INSTRUCTION_SHELL)
		return err_set(err, ERR_INVALID,
			       "SHELL takes a list such as [\"/bin/bash\", \"-c\"]");
	return read_documents(reader, instruction, err);
}

static size_t without_final_blanks(const char *text, size_t len)
{
	while (len && strchr(BLANKS, text[len - 1]))
		len--;
	return len;
}

/* Comments such as "# syntax=..." count only at the very top. */
static void read_directive(struct reader *reader, const char *line)
{
	const char *name = *line == '#' ? line + 1 + strspn(line + 1, BLANKS) : "";
	size_t len = strcspn(name, BLANKS "=");
	const char *equals = name + len + strspn(name + len, BLANKS);

	reader->past_directives |= *equals != '=';
	if (!reader->past_directives && len == strlen("escape") &&
	    !strncasecmp(name, "escape", len))
		reader->escape = strchr(equals, '`') ? '`' : '\\';
}

/* Joins continued lines, without the comments and empty lines among them. Empty at the end. */
static bool next_statement(struct reader *reader, struct buf *statement, unsigned *first_line,
			   struct err *err)
{
	for (bool continued = true; continued && reader->at < reader->end;) {
		AUTO(free) char *line = next_line(reader, err);

		if (!statement->len)
			*first_line = reader->line;
		if (!line)
			return false;

		const char *start = line + strspn(line, BLANKS);

		read_directive(reader, start);
		if (!*start || *start == '#')
			continue;
		if (statement->len)
			start = line;

		size_t len = without_final_blanks(start, strlen(start));

		continued = start[len - 1] == reader->escape &&
			    (len == 1 || start[len - 2] != reader->escape);
		buf_add(statement, start, len - continued);
	}
	buf_truncate(statement, without_final_blanks(buf_str(statement), statement->len));
	return true;
}

static bool add_instruction(struct containerfile *out, struct reader *reader,
			    const struct instruction *place, const char *statement, struct err *err)
{
	if (out->count == CONTAINERFILE_MAX_INSTRUCTIONS)
		return err_set(err, ERR_INVALID, "there are more than %d instructions",
			       CONTAINERFILE_MAX_INSTRUCTIONS);
	out->instructions = xreallocarray(out->instructions, out->count + 1, sizeof(*place));
	out->instructions[out->count] = *place;
	out->instructions[out->count].escape = reader->escape;
	return read_instruction(reader, &out->instructions[out->count++], statement, err);
}

bool containerfile_parse(struct containerfile *out, const char *text, size_t len, const char *file,
			 struct err *err)
{
	struct reader reader = { text, text + len, .escape = '\\' };

	if (memchr(text, '\r', len) && !memchr(text, '\n', len))
		return err_set(err, ERR_INVALID, "%s:1: its lines end with CR alone, not with LF",
			       file);
	while (reader.at < reader.end) {
		AUTO(buf_release) struct buf statement = { 0 };
		struct instruction place = { .file = file };

		if (!next_statement(&reader, &statement, &place.line, err) ||
		    (statement.len && !add_instruction(out, &reader, &place, statement.data, err)))
			return instruction_blame(&place, err);
	}
	return true;
}

bool containerfile_read(struct containerfile *out, const char *file, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	size_t before = out->count;

	return read_text_file(file, CONTAINERFILE_MAX_BYTES, &text, err) &&
	       containerfile_parse(out, buf_str(&text), text.len, file, err) &&
	       (out->count > before || err_set(err, ERR_INVALID, "%s has no instruction", file));
}

void containerfile_release(struct containerfile *containerfile)
{
	for (size_t i = 0; i < containerfile->count; i++) {
		struct instruction *instruction = &containerfile->instructions[i];

		for (size_t j = 0; j < instruction->document_count; j++) {
			free(instruction->documents[j].name);
			free(instruction->documents[j].body);
		}
		free(instruction->documents);
		free(instruction->text);
		strlist_release(&instruction->flags);
		strlist_release(&instruction->items);
	}
	free(containerfile->instructions);
	*containerfile = (struct containerfile){ 0 };
}
