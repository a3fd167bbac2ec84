#include "vm/review/patch.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <zlib.h>

#include "util/lazy.h"
#include "util/text.h"

#define TEXT_MAX (16 * MIB)
#define BINARY_MAX (512 * MIB)
#define BINARY_LINE_BYTES 52
#define SHA1_BYTES 20

/* One side of a change. The mode is git's, and 0 if there is no file. */
struct side {
	uint32_t mode;
	struct bytes content;
};

/* The marks that turn the direction of text could make one name look like another. */
static bool is_plain_text(const char *path)
{
	AUTO(buf_release) struct buf shown = { 0 };

	for (const char *at = path; (at = strchr(at, '\xe2')); at++)
		if ((at[1] == '\x80' && at[2] && strchr("\x8e\x8f\xaa\xab\xac\xad\xae", at[2])) ||
		    (at[1] == '\x81' && at[2] && strchr("\xa6\xa7\xa8\xa9", at[2])))
			return false;
	text_add_one_line(&shown, path);
	return streq(buf_str(&shown), path);
}

static bool needs_escape(unsigned char byte, bool is_text)
{
	return byte < ' ' || (byte > '~' && !is_text) || byte == '"' || byte == '\\';
}

static void add_path(struct buf *out, const char *prefix, const char *path, enum patch_style style)
{
	bool quoted = false, is_text = style == PATCH_READABLE && is_plain_text(path);

	for (const char *at = path; *at; at++)
		quoted |= needs_escape((unsigned char)*at, is_text);
	buf_printf(out, "%s%s", quoted ? "\"" : "", prefix);
	for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
		if (*at == '"' || *at == '\\')
			buf_printf(out, "\\%c", *at);
		else if (needs_escape(*at, is_text))
			buf_printf(out, "\\%03o", *at);
		else
			buf_add_byte(out, *at);
	}
	buf_add_str(out, quoted ? "\"" : "");
}

static uint32_t git_mode(uint32_t mode)
{
	if (S_ISREG(mode))
		return mode & S_IXUSR ? 0100755 : 0100644;
	return S_ISLNK(mode) ? 0120000 : 0;
}

/* A carriage return counts unless it ends a line, since it lets text cover other text. */
static bool has_controls(struct bytes text)
{
	const unsigned char *bytes = (const unsigned char *)text.data;

	for (size_t i = 0; i < text.len; i++) {
		unsigned char byte = bytes[i], next = i + 1 < text.len ? bytes[i + 1] : 0;

		if (byte == '\r' ? next != '\n'
				 : (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\f') ||
					   byte == 0x7f)
			return true;
		if (byte == 0xc2 && next >= 0x80 && next <= 0x9f)
			return true;
	}
	return false;
}

static bool is_binary(struct bytes content, enum patch_style style)
{
	if (content.len > TEXT_MAX)
		return true;
	return style == PATCH_EXACT ? has_controls(content)
				    : content.len && memchr(content.data, '\0', content.len);
}

static void add_side_name(struct buf *out, const char *prefix, const char *path,
			  const struct side *version, enum patch_style style)
{
	if (version->mode)
		add_path(out, prefix, path, style);
	else
		buf_add_str(out, "/dev/null");
}

static void add_header(struct buf *out, const char *path, const struct side *old,
		       const struct side *new, enum patch_style style)
{
	buf_add_str(out, "diff --git ");
	add_path(out, "a/", path, style);
	buf_add_byte(out, ' ');
	add_path(out, "b/", path, style);
	if (!old->mode)
		buf_printf(out, "\nnew file mode %o\n", new->mode);
	else if (!new->mode)
		buf_printf(out, "\ndeleted file mode %o\n", old->mode);
	else if (old->mode != new->mode)
		buf_printf(out, "\nold mode %o\nnew mode %o\n", old->mode, new->mode);
	else
		buf_add_byte(out, '\n');
}

static void add_rename(struct buf *out, const struct change *from, const struct change *to,
		       enum patch_style style)
{
	uint32_t old_mode = git_mode(from->old_mode), new_mode = git_mode(to->new_mode);

	buf_add_str(out, "diff --git ");
	add_path(out, "a/", from->path, style);
	buf_add_byte(out, ' ');
	add_path(out, "b/", to->path, style);
	if (old_mode != new_mode)
		buf_printf(out, "\nold mode %o\nnew mode %o", old_mode, new_mode);
	buf_add_str(out, "\nsimilarity index 100%\nrename from ");
	add_path(out, "", from->path, style);
	buf_add_str(out, "\nrename to ");
	add_path(out, "", to->path, style);
	buf_add_byte(out, '\n');
}

static bool ends_lines_with_crlf(struct bytes text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.data[i] == '\n' && (!i || text.data[i - 1] != '\r'))
			return false;
	return !text.len || text.data[text.len - 1] != '\r';
}

/* A line's carriage return is shown only where it may be what has changed. */
static void add_readable(struct buf *out, const struct buf *hunks, bool all_crlf)
{
	for (size_t at = 0, len; at < hunks->len; at += len + 1) {
		const char *line = hunks->data + at;

		len = strcspn(line, "\n");
		text_add_printable(
			out, line,
			len - (len && line[len - 1] == '\r' && (all_crlf || *line == ' ')));
		buf_add_byte(out, '\n');
	}
}

static void add_text(struct buf *out, const char *path, const struct side *old,
		     const struct side *new, enum patch_style style, struct patch_counts *counts)
{
	AUTO(buf_release) struct buf hunks = { 0 };
	struct line_counts lines = lines_diff(&hunks, old->content, new->content);

	/* A tab shows where a name with spaces ends. */
	const char *end = strchr(path, ' ') ? "\t\n" : "\n";

	buf_add_str(out, "--- ");
	add_side_name(out, "a/", path, old, style);
	buf_printf(out, "%s+++ ", old->mode ? end : "\n");
	add_side_name(out, "b/", path, new, style);
	buf_add_str(out, new->mode ? end : "\n");
	if (style == PATCH_EXACT)
		buf_add(out, hunks.data, hunks.len);
	else
		add_readable(out, &hunks,
			     ends_lines_with_crlf(old->content) &&
				     ends_lines_with_crlf(new->content));
	counts->lines.added += lines.added;
	counts->lines.removed += lines.removed;
}

static bool add_blob_id(struct buf *out, const struct side *version)
{
	AUTO(free) char *header = xasprintf("blob %zu", version->content.len);
	unsigned char id[SHA1_BYTES] = { 0 };
	char hex[2 * SHA1_BYTES + 1];
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	bool done = !version->mode ||
		    (hash && EVP_DigestInit_ex(hash, EVP_sha1(), NULL) &&
		     EVP_DigestUpdate(hash, header, strlen(header) + 1) &&
		     EVP_DigestUpdate(hash, version->content.data, version->content.len) &&
		     EVP_DigestFinal_ex(hash, id, NULL));

	EVP_MD_CTX_free(hash);
	buf_add_str(out, sodium_bin2hex(hex, sizeof(hex), id, sizeof(id)));
	return done;
}

/* A letter for the length, and then five digits for each four bytes. */
static void add_base85_line(struct buf *out, const unsigned char *bytes, size_t len)
{
	static const char digits[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		"!#$%&()*+-;<=>?@^_`{|}~";

	buf_add_byte(out, (unsigned char)digits[9 + len]);
	for (size_t at = 0; at < len; at += 4) {
		uint32_t value = 0;
		char group[5];

		for (size_t i = at; i < at + 4; i++)
			value = value << 8 | (i < len ? bytes[i] : 0);
		for (size_t i = sizeof(group); i--; value /= 85)
			group[i] = digits[value % 85];
		buf_add(out, group, sizeof(group));
	}
	buf_add_byte(out, '\n');
}

static bool add_literal(struct buf *out, struct bytes content)
{
	uLongf len = compressBound(content.len);
	AUTO(free) unsigned char *packed = xmalloc(len);

	if (compress2(packed, &len, (const Bytef *)content.data, content.len, Z_BEST_SPEED) != Z_OK)
		return false;
	buf_printf(out, "GIT binary patch\nliteral %zu\n", content.len);
	for (size_t at = 0; at < len; at += BINARY_LINE_BYTES)
		add_base85_line(out, packed + at, MIN(BINARY_LINE_BYTES, len - at));
	buf_add_byte(out, '\n');
	return true;
}

static bool add_binary(struct buf *out, const struct side *old, const struct side *new,
		       struct err *err)
{
	if (!lazy_load(LAZY_CRYPTO, err) || !lazy_load(LAZY_Z, err))
		return false;
	buf_add_str(out, "index ");

	bool hashed = add_blob_id(out, old);

	buf_add_str(out, "..");
	hashed &= add_blob_id(out, new);
	buf_add_byte(out, '\n');
	return (hashed && add_literal(out, new->content)) ||
	       err_set(err, ERR_FAILED, "cannot encode a binary file for the patch");
}

static void name_binary(struct buf *out, const char *path, const struct side *old,
			const struct side *new)
{
	buf_add_str(out, "Binary files ");
	add_side_name(out, "a/", path, old, PATCH_READABLE);
	buf_add_str(out, " and ");
	add_side_name(out, "b/", path, new, PATCH_READABLE);
	buf_add_str(out, " differ\n");
}

static bool add_part(struct buf *out, const char *path, const struct side *old,
		     const struct side *new, enum patch_style style, struct patch_counts *counts,
		     struct err *err)
{
	size_t len = old->content.len;
	bool same = len == new->content.len &&
		    (!len ||
		     (old->content.data && memcmp(old->content.data, new->content.data, len) == 0));

	if (same && old->mode == new->mode)
		return true;
	add_header(out, path, old, new, style);
	if (same)
		return true;
	if (!is_binary(old->content, style) && !is_binary(new->content, style)) {
		add_text(out, path, old, new, style, counts);
		return true;
	}
	counts->binary = true;
	if (style == PATCH_EXACT)
		return add_binary(out, old, new, err);
	name_binary(out, path, old, new);
	return true;
}

bool patch_add(struct buf *out, struct folder *folder, const struct change *change,
	       enum patch_style style, struct patch_counts *counts, struct err *err)
{
	const struct side none = { 0, { "" } };
	struct side old = { git_mode(change->old_mode), { "" } };
	struct side new = { git_mode(change->new_mode), { "" } };
	AUTO(buf_release) struct buf content = { 0 };

	if (change->twin) {
		if (new.mode)
			add_rename(out, change->twin, change, style);
		return true;
	}
	if (new.mode)
		new.content = (struct bytes){ change->data, change->size };
	if (style == PATCH_EXACT &&
	    MAX(old.mode ? change->old_size : 0, change->size) > BINARY_MAX) {
		errno = EFBIG;
		folder_fail(folder, "make a patch of", change->path, err);
		return err_hint(err, "a patch takes files of up to %s; apply or discard this one",
				format_size(BINARY_MAX).text);
	}
	if (old.mode && style == PATCH_READABLE && change->old_size > TEXT_MAX) {
		old.content = (struct bytes){ NULL, change->old_size };
	} else if (old.mode) {
		if (!folder_read(folder, change->path, change->old_mode, &content, err))
			return false;
		old.content = (struct bytes){ buf_str(&content), content.len };
	}
	if (old.mode && new.mode && (old.mode ^ new.mode) & S_IFMT)
		return add_part(out, change->path, &old, &none, style, counts, err) &&
		       add_part(out, change->path, &none, &new, style, counts, err);
	return add_part(out, change->path, &old, &new, style, counts, err);
}
