/* The tools that read, write, edit and list the guest's files. */
#include <pthread.h>

#include "serve/api/params.h"
#include "serve/mcp/tool.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/guest/file_call.h"

#define PATH_HELP "Absolute, or relative to the default working directory"
#define MAX_IMAGE (3 * MIB)

/* Models send several edits of one file at once, and each reads it and writes it back. */
static pthread_mutex_t change_lock = PTHREAD_MUTEX_INITIALIZER;

/* data is for writeFile. The caller frees the reply. */
static cJSON *call_guest(const struct tool_call *call, const char *method, const char *path,
			 const struct buf *data, struct err *err)
{
	AUTO(free) char *route = xasprintf("/esq/v1/fs/%s", method);
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (data && data->len > FILE_MAX_BYTES) {
		err_set(err, ERR_INVALID, "cannot write more than %s in one call",
			format_size(FILE_MAX_BYTES).text);
		return NULL;
	}
	json_add_string(body, "path", path);
	if (data)
		json_add_base64(body, "dataBase64", buf_str(data), data->len);
	return client_request(call->client, "POST", route, body, err);
}

static bool change_guest(const struct tool_call *call, const char *method, const char *path,
			 const struct buf *data, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = call_guest(call, method, path, data, err);

	return reply != NULL;
}

static bool load(const struct tool_call *call, const char *path, struct buf *data, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = call_guest(call, "readFile", path, NULL, err);
	struct params fields = { reply, err, .failed = !reply };

	params_base64(&fields, "dataBase64", data);
	return !fields.failed;
}

static char *path_argument(const struct tool_call *call, struct err *err)
{
	return tool_guest_path(call, tool_name_argument(call, "path"), err);
}

static const char *image_type(const struct buf *data)
{
	if (skip_prefix(buf_str(data), "\x89PNG\r\n"))
		return "image/png";
	if (skip_prefix(buf_str(data), "\xff\xd8\xff"))
		return "image/jpeg";
	return NULL;
}

static bool show_image(struct tool_call *call, const struct buf *data)
{
	cJSON *block = json_add_object(call->content, NULL);

	json_add_string(block, "type", "image");
	json_add_string(block, "mimeType", image_type(data));
	json_add_base64(block, "data", data->data, data->len);
	return true;
}

static const char *next_line(const char *text)
{
	text += strcspn(text, "\n");
	return *text ? text + 1 : text;
}

static bool show_lines(struct tool_call *call, const char *text, struct err *err)
{
	long long first = tool_count_argument(call, "start_line", 1);
	long long limit = tool_count_argument(call, "line_count", INT32_MAX);
	long long total = 0, shown = 0;
	const char *start = text, *end = text;

	for (const char *line = text, *next; *line; line = next) {
		next = next_line(line);
		if (++total < first) {
			start = end = next;
		} else if (!shown || (shown < limit && (size_t)(next - start) <= TOOL_MAX_TEXT)) {
			end = next;
			shown++;
		}
	}
	if (first > MAX(total, 1))
		return err_set(err, ERR_INVALID, "the file ends at line %lld", total);
	if (!total)
		return tool_say(call, "[the file is empty]");

	size_t len = (size_t)(end - start);

	tool_show(call, start, MIN(len, TOOL_MAX_TEXT));
	if (len > TOOL_MAX_TEXT)
		tool_say(call, "[line %lld is cut short: it has %zu bytes]", first, len);
	if (shown < total)
		tool_say(call, "[lines %lld to %lld of %lld]", first, first + shown - 1, total);
	if (!utf8_valid(start, len))
		tool_say(call, "[bytes that are not UTF-8 are shown as U+FFFD]");
	return true;
}

static bool read_guest_file(struct tool_call *call, struct err *err)
{
	AUTO(free) char *path = path_argument(call, err);
	AUTO(buf_release) struct buf data = { 0 };

	if (!path || !load(call, path, &data, err))
		return false;
	if (image_type(&data) && data.len <= MAX_IMAGE)
		return show_image(call, &data);
	if (strlen(buf_str(&data)) == data.len)
		return show_lines(call, buf_str(&data), err);
	err_set(err, ERR_INVALID, "cannot show %s: it is binary (%s)", path,
		format_size(data.len).text);
	return err_hint(err, "look at it with run_command, for example with od");
}

static bool save(const struct tool_call *call, const char *path, const struct buf *data,
		 struct err *err)
{
	AUTO(free) char *parent = path_parent(path);

	if (change_guest(call, "writeFile", path, data, err))
		return true;
	return err->kind == ERR_NOT_FOUND &&
	       change_guest(call, "createDirectory", parent, NULL, err) &&
	       change_guest(call, "writeFile", path, data, err);
}

static bool write_guest_file(struct tool_call *call, struct err *err)
{
	AUTO(free) char *path = path_argument(call, err);
	AUTO(buf_release) struct buf data = { 0 };

	if (!path)
		return false;
	json_bytes(json_get(call->arguments, "content"), &data);
	pthread_mutex_lock(&change_lock);
	bool saved = save(call, path, &data, err);
	pthread_mutex_unlock(&change_lock);
	return saved && tool_say(call, "Wrote %zu bytes to %s", data.len, path);
}

/* Returns how many places there were. It stops once out is too large to be written. */
static size_t replace_all(struct buf *out, const struct buf *data, const char *old,
			  const struct buf *replacement)
{
	const char *at = buf_str(data), *end = at + data->len, *found;
	size_t count = 0, old_len = strlen(old);

	while (out->len <= FILE_MAX_BYTES &&
	       (found = memmem(at, (size_t)(end - at), old, old_len))) {
		buf_add(out, at, (size_t)(found - at));
		buf_add(out, buf_str(replacement), replacement->len);
		at = found + old_len;
		count++;
	}
	buf_add(out, at, (size_t)(end - at));
	return count;
}

static bool edit(struct tool_call *call, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf before = { 0 };
	AUTO(buf_release) struct buf after = { 0 };
	AUTO(buf_release) struct buf replacement = { 0 };

	if (!load(call, path, &before, err))
		return false;
	json_bytes(json_get(call->arguments, "new_text"), &replacement);

	size_t count =
		replace_all(&after, &before, tool_name_argument(call, "old_text"), &replacement);

	if (!count) {
		err_set(err, ERR_NOT_FOUND, "old_text is not in %s", path);
		return err_hint(err, "it must match exactly, with the file's spaces and line ends");
	}
	if (count > 1 && !cJSON_IsTrue(json_get(call->arguments, "replace_all"))) {
		err_set(err, ERR_CONFLICT, "old_text is in %s %zu times", path, count);
		return err_hint(err, "give more of the text around it, or set replace_all");
	}
	return change_guest(call, "writeFile", path, &after, err) &&
	       tool_say(call, "Made %zu replacement%s in %s", count, count > 1 ? "s" : "", path);
}

static bool edit_guest_file(struct tool_call *call, struct err *err)
{
	AUTO(free) char *path = path_argument(call, err);

	pthread_mutex_lock(&change_lock);
	bool edited = path && edit(call, path, err);
	pthread_mutex_unlock(&change_lock);
	return edited;
}

static char *entry_line(const cJSON *entry)
{
	const char *name = json_string(json_get(entry, "fileName"));
	struct buf line = { 0 };

	text_add_one_line(&line, name ? name : "");
	if (cJSON_IsTrue(json_get(entry, "isSymlink")))
		buf_add_byte(&line, '@');
	else if (cJSON_IsTrue(json_get(entry, "isDirectory")))
		buf_add_byte(&line, '/');
	return buf_detach(&line);
}

static bool list_guest_directory(struct tool_call *call, struct err *err)
{
	AUTO(free) char *path = path_argument(call, err);
	AUTO(cJSON_Delete) cJSON *reply =
		path ? call_guest(call, "readDirectory", path, NULL, err) : NULL;
	AUTO(strlist_release) struct strlist lines = { 0 };
	AUTO(buf_release) struct buf text = { 0 };
	const cJSON *entries = json_get(reply, "entries"), *entry;
	size_t shown = 0;

	if (!reply)
		return false;
	cJSON_ArrayForEach(entry, entries)
		strlist_add_owned(&lines, entry_line(entry));
	strlist_sort_unique(&lines);
	buf_printf(&text, "%s:\n%s", path, lines.count ? "" : "[empty]\n");
	while (shown < lines.count && text.len < TOOL_MAX_TEXT)
		buf_printf(&text, "%s\n", lines.items[shown++]);
	if (shown < lines.count)
		buf_printf(&text, "[%zu more left out]\n", lines.count - shown);
	return tool_show(call, text.data, text.len);
}

const struct tool tool_read_file = {
	.name = "read_file",
	.title = "Read a file in the VM",
	.description = "Returns the text of a file in the VM, or a PNG or JPEG file as an image. A "
		       "long file comes in parts, each followed by the numbers of its lines.",
	.arguments =
		(const struct tool_argument[]){
			{ "path", ARGUMENT_NAME, true, PATH_HELP },
			{ "start_line", ARGUMENT_COUNT, false, "The first line (default: 1)",
			  INT32_MAX },
			{ "line_count", ARGUMENT_COUNT, false, "The most lines to return",
			  INT32_MAX },
			{ 0 },
		},
	.read_only = true,
	.run = read_guest_file,
};

const struct tool tool_write_file = {
	.name = "write_file",
	.title = "Write a file in the VM",
	.description = "Creates or overwrites a file in the VM, making its directory if need be.",
	.arguments =
		(const struct tool_argument[]){
			{ "path", ARGUMENT_NAME, true, PATH_HELP },
			{ "content", ARGUMENT_TEXT, true, "The whole text of the file" },
			{ 0 },
		},
	.destructive = true,
	.run = write_guest_file,
};

const struct tool tool_edit_file = {
	.name = "edit_file",
	.title = "Edit a file in the VM",
	.description = "Replaces an exact piece of text in a file in the VM. Unless replace_all is "
		       "set, the piece must be there exactly once.",
	.arguments =
		(const struct tool_argument[]){
			{ "path", ARGUMENT_NAME, true, PATH_HELP },
			{ "old_text", ARGUMENT_NAME, true, "The text to find" },
			{ "new_text", ARGUMENT_TEXT, true, "What takes its place" },
			{ "replace_all", ARGUMENT_SWITCH, false, "Replace it wherever it is" },
			{ 0 },
		},
	.destructive = true,
	.run = edit_guest_file,
};

const struct tool tool_list_directory = {
	.name = "list_directory",
	.title = "List a directory in the VM",
	.description = "Lists a directory in the VM, by default the working directory. A "
		       "directory's name ends in /, and a symbolic link's in @.",
	.arguments =
		(const struct tool_argument[]){
			{ "path", ARGUMENT_NAME, false, PATH_HELP },
			{ 0 },
		},
	.read_only = true,
	.run = list_guest_directory,
};
