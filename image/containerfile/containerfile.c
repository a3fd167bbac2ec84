#include "image/containerfile/containerfile.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

#define BLANKS " \t\r"

static const char *const keywords[] = {
	[INSTRUCTION_FROM] = "FROM",       [INSTRUCTION_ARG] = "ARG",
	[INSTRUCTION_ENV] = "ENV",         [INSTRUCTION_USER] = "USER",
	[INSTRUCTION_WORKDIR] = "WORKDIR", [INSTRUCTION_SHELL] = "SHELL",
	[INSTRUCTION_RUN] = "RUN",         [INSTRUCTION_COPY] = "COPY",
};

static const char *const for_containers[] = {
	"CMD",     "ENTRYPOINT", "EXPOSE",     "HEALTHCHECK", "LABEL",
	"ONBUILD", "MAINTAINER", "STOPSIGNAL", "VOLUME",
};

bool instruction_blame(const struct instruction *instruction, struct err *err)
{
	return err_wrap(err, "%s:%u", instruction->file, instruction->line);
}

static bool refuse_keyword(const char *word, struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(for_containers); i++) {
		if (strcasecmp(word, for_containers[i]) != 0)
			continue;
		err_set(err, ERR_INVALID, "%s has no meaning for a VM's image", for_containers[i]);
		return err_hint(err, "remove the line");
	}
	err_set(err, ERR_INVALID, "esq has no instruction '%.40s'", word);
	if (strcasecmp(word, "ADD") == 0)
		return err_hint(err, "use COPY for files, and RUN to download or unpack");
	return err_hint(err, "it takes FROM, ARG, ENV, USER, WORKDIR, SHELL, RUN and COPY");
}

static char *take_word(const char **at)
{
	char *word = xstrndup(*at, strcspn(*at, BLANKS));

	*at += strlen(word);
	*at += strspn(*at, BLANKS);
	return word;
}

static bool read_keyword(struct instruction *instruction, const char **at, struct err *err)
{
	AUTO(free) char *word = take_word(at);

	for (size_t kind = 0; kind < ARRAY_SIZE(keywords); kind++) {
		if (strcasecmp(word, keywords[kind]) == 0) {
			instruction->kind = (enum instruction_kind)kind;
			instruction->keyword = keywords[kind];
			return true;
		}
	}
	return refuse_keyword(word, err);
}

static bool set_flag(char **field, const char *value)
{
	if (!value || *field)
		return false;
	*field = xstrdup(value);
	return true;
}

/* --link only arranges a container's layers, and an image here has one. */
static bool read_flag(struct instruction *instruction, const char **at, struct err *err)
{
	AUTO(free) char *flag = take_word(at);

	if (instruction->kind == INSTRUCTION_COPY &&
	    (streq(flag, "--link") ||
	     set_flag(&instruction->chown, skip_prefix(flag, "--chown=")) ||
	     set_flag(&instruction->chmod, skip_prefix(flag, "--chmod="))))
		return true;
	err_set(err, ERR_INVALID, "esq cannot honour %s %.60s", instruction->keyword, flag);
	return err_hint(err,
			"the only flags are COPY's --chown=USER[:GROUP], --chmod=MODE, --link");
}

/* A word such as <<EOF outside quotes, after which the next lines are no instructions. */
static bool has_here_document(const char *text)
{
	char quote = 0;

	for (const char *at = text; *at; at++) {
		if (*at == '\\' && at[1] && quote != '\'') {
			at++;
		} else if (quote) {
			quote = (char)(*at == quote ? 0 : quote);
		} else if (*at == '"' || *at == '\'') {
			quote = *at;
		} else if (skip_prefix(at, "<<") && (at == text || strchr(BLANKS, at[-1]))) {
			const char *name = at + 2 + strspn(at + 2, "-\"'");

			if (isalpha((unsigned char)*name) || *name == '_')
				return true;
		}
	}
	return false;
}

static void read_items(struct instruction *instruction)
{
	const char *text = instruction->text;
	AUTO(cJSON_Delete) cJSON *array =
		*text == '[' ? json_parse(text, strlen(text), &(struct err){ 0 }) : NULL;

	if (!json_strings(array, &instruction->items))
		strlist_release(&instruction->items);
}

static bool read_instruction(struct instruction *instruction, const char *at, struct err *err)
{
	if (!read_keyword(instruction, &at, err))
		return false;
	while (skip_prefix(at, "--"))
		if (!read_flag(instruction, &at, err))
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
	if (!has_here_document(at))
		return true;
	err_set(err, ERR_INVALID, "esq takes no here-documents");
	return err_hint(err, "put the text in a file, and COPY that");
}

struct reader {
	const char *at, *end;
	unsigned line; /* the last one that was read */
};

static size_t without_final_blanks(const char *text, size_t len)
{
	while (len && strchr(BLANKS, text[len - 1]))
		len--;
	return len;
}

static bool sets_another_escape(const char *comment)
{
	const char *at = comment + 1 + strspn(comment + 1, BLANKS);

	if (strncasecmp(at, "escape", strlen("escape")) != 0)
		return false;
	at += strlen("escape");
	return at[strspn(at, BLANKS "=")] == '`';
}

/* Joins continued lines, without the comments and empty lines among them. Empty at the end. */
static bool next_statement(struct reader *reader, struct buf *statement, unsigned *first_line,
			   struct err *err)
{
	for (bool continued = true; continued && reader->at < reader->end;) {
		size_t left = (size_t)(reader->end - reader->at);
		const char *newline = memchr(reader->at, '\n', left);
		size_t len = newline ? (size_t)(newline - reader->at) : left;
		AUTO(free) char *line = xstrndup(reader->at, len);
		const char *start = line + strspn(line, BLANKS);

		reader->at += len + (newline != NULL);
		reader->line++;
		if (!statement->len)
			*first_line = reader->line;
		if (strlen(line) != len)
			return err_set(err, ERR_INVALID, "this is not text: it has a NUL byte");
		if (*start == '#' && reader->line <= 2 && sets_another_escape(start))
			return err_set(err, ERR_INVALID, "esq takes no escape character but \\");
		if (!*start || *start == '#')
			continue;
		if (statement->len)
			start = line;
		len = without_final_blanks(start, strlen(start));
		continued = start[len - 1] == '\\';
		buf_add(statement, start, len - continued);
	}
	buf_truncate(statement, without_final_blanks(buf_str(statement), statement->len));
	return true;
}

static bool add_instruction(struct containerfile *out, const struct instruction *place,
			    const char *statement, struct err *err)
{
	if (out->count == CONTAINERFILE_MAX_INSTRUCTIONS)
		return err_set(err, ERR_INVALID, "there are more than %d instructions",
			       CONTAINERFILE_MAX_INSTRUCTIONS);
	out->instructions = xreallocarray(out->instructions, out->count + 1, sizeof(*place));
	out->instructions[out->count] = *place;
	return read_instruction(&out->instructions[out->count++], statement, err);
}

bool containerfile_parse(struct containerfile *out, const char *text, size_t len, const char *file,
			 struct err *err)
{
	struct reader reader = { text, text + len };

	while (reader.at < reader.end) {
		AUTO(buf_release) struct buf statement = { 0 };
		struct instruction place = { .file = file };

		if (!next_statement(&reader, &statement, &place.line, err) ||
		    (statement.len && !add_instruction(out, &place, statement.data, err)))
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

		free(instruction->chown);
		free(instruction->chmod);
		free(instruction->text);
		strlist_release(&instruction->items);
	}
	free(containerfile->instructions);
	*containerfile = (struct containerfile){ 0 };
}
