/* A reader of Containerfiles, which are also called Dockerfiles. */
#ifndef ESQ_IMAGE_CONTAINERFILE_CONTAINERFILE_H
#define ESQ_IMAGE_CONTAINERFILE_CONTAINERFILE_H

#include "util/err.h"
#include "util/strlist.h"

#define CONTAINERFILE_MAX_BYTES MIB
#define CONTAINERFILE_MAX_INSTRUCTIONS 1000

enum instruction_kind {
	INSTRUCTION_FROM,
	INSTRUCTION_ARG,
	INSTRUCTION_ENV,
	INSTRUCTION_USER,
	INSTRUCTION_WORKDIR,
	INSTRUCTION_SHELL,
	INSTRUCTION_RUN,
	INSTRUCTION_COPY,
	INSTRUCTION_ADD,
	INSTRUCTION_FOR_CONTAINERS, /* CMD, LABEL and others, which mean nothing to a VM */
};

struct here_document {
	char *name, *body;
	bool is_quoted; /* its variables stay as they are */
};

/* Quotes and variables are still as written. */
struct instruction {
	enum instruction_kind kind;
	const char *keyword;
	const char *file;
	unsigned line;
	char escape; /* a backslash, unless the file chose a backtick */
	bool is_trigger; /* it follows ONBUILD */
	struct strlist flags; /* NAME=VALUE, with "true" for one that had no value */
	char *text; /* all that follows the flags */
	struct strlist items; /* the same, if it is a JSON array */
	struct here_document *documents;
	size_t document_count;
};

/* Zero is an empty one. */
struct containerfile {
	struct instruction *instructions;
	size_t count;
};

/*
 * Appends the instructions of a text with LF line ends. file is borrowed. An error is ERR_INVALID
 * and starts with the file and the line.
 */
bool containerfile_parse(struct containerfile *out, const char *text, size_t len, const char *file,
			 struct err *err);
bool containerfile_read(struct containerfile *out, const char *file, struct err *err);
void containerfile_release(struct containerfile *containerfile);
#define auto_containerfile_release containerfile_release

/* The length of a word such as <<EOF at the start of text, or 0 if there is none. */
size_t here_marker_length(const char *text);

/* Puts the file and the line before the message. */
bool instruction_blame(const struct instruction *instruction, struct err *err);

#endif
