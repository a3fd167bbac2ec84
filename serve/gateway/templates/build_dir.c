#include "serve/gateway/templates/build_dir.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "image/store.h"
#include "serve/gateway/records.h"
#include "util/files.h"
#include "util/text.h"

#define LOG "log"
#define LOG_READ_MAX (16 * MIB)
#define OUTCOME "outcome.json"
#define OUTCOME_FORMAT 1

const char *build_status_name(enum build_status status)
{
	return STRINGS("waiting", "building", "ready", "error")[status];
}

/* The log is looked at first, since the outcome is written before its lock is let go. */
enum build_status build_status(const char *dir, cJSON **outcome)
{
	AUTO(free) char *path = path_join(dir, LOG);
	AUTO(close) int log = open(path, O_RDONLY | O_CLOEXEC);
	bool is_held = log >= 0 && flock(log, LOCK_SH | LOCK_NB) < 0;
	struct err err = { 0 };
	AUTO(cJSON_Delete) cJSON *found = store_read_record(dir, OUTCOME, OUTCOME_FORMAT, &err);

	if (!found && err.kind == ERR_NOT_FOUND && (log < 0 || is_held))
		return is_held ? BUILD_RUNNING : BUILD_WAITING;

	/* One that cannot be read just now must not pass for failed, and be swept away. */
	if (!found && err.kind != ERR_NOT_FOUND && err.kind != ERR_INVALID)
		return BUILD_RUNNING;
	if (!found) {
		found = cJSON_CreateObject();
		json_add_string(found, "error", "the build was interrupted; start it again");
	}

	bool failed = json_get(found, "error");

	if (outcome)
		*outcome = take_ptr(&found);
	return failed ? BUILD_FAILED : BUILD_READY;
}

int build_begin(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, LOG);
	AUTO(free) char *draft = xasprintf("%s.new", path);

	if (!make_dirs(dir, err))
		return -1;

	AUTO(close) int log = open(draft, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (log >= 0 && flock(log, LOCK_EX) == 0 && rename(draft, path) == 0)
		return take_fd(&log);
	err_sys(err, errno, "cannot start the build's log");
	return -1;
}

static void remove_part(const char *dir, const char *name)
{
	AUTO(free) char *path = path_join(dir, name);

	remove_tree(path, &(struct err){ 0 });
}

static bool write_outcome(const char *dir, cJSON *outcome, struct err *err)
{
	AUTO(free) char *path = path_join(dir, OUTCOME);

	json_add_int(outcome, "version", OUTCOME_FORMAT);
	json_add_int(outcome, "finishedAt", unix_ms());
	return json_write_file(path, outcome, err);
}

bool build_succeed(const char *dir, cJSON *outcome, struct err *err)
{
	AUTO(free) char *content = path_join(dir, BUILD_CONTENT);

	remove_part(dir, BUILD_WORK);
	return sync_tree(content, err) && write_outcome(dir, outcome, err);
}

void build_fail(const char *dir, const char *message, const char *step)
{
	AUTO(cJSON_Delete) cJSON *outcome = cJSON_CreateObject();

	build_remove_content(dir);
	json_add_string(outcome, "error", message);
	json_add_string(outcome, "step", step);
	write_outcome(dir, outcome, &(struct err){ 0 });
}

bool build_remove_content(const char *dir)
{
	AUTO(free) char *content = path_join(dir, BUILD_CONTENT);

	remove_part(dir, BUILD_WORK);
	store_sweep(dir);
	return !path_exists(content) || store_remove(content, false, &(struct err){ 0 });
}

bool build_remove(const char *dir)
{
	remove_part(dir, LOG);
	return build_remove_content(dir) && remove_tree(dir, &(struct err){ 0 });
}

void build_log_write(int log, bool is_warning, const char *text)
{
	AUTO(free) char *line =
		xasprintf("%" PRId64 " %c %s\n", unix_ms(), is_warning ? 'W' : 'I', text);

	write_all(log, line, strlen(line));
}

bool build_log_read(const char *dir, struct buf *text, struct err *err)
{
	AUTO(free) char *path = path_join(dir, LOG);

	return read_file(path, LOG_READ_MAX, text, err);
}

bool build_log_next(struct log_reader *reader, const char *dir, struct log_entry *entry)
{
	AUTO(free) char *path = reader->file ? NULL : path_join(dir, LOG);

	if (path && !(reader->file = fopen(path, "re")))
		return false;
	for (;;) {
		ssize_t len = getline(&reader->line, &reader->capacity, reader->file);
		char *rest;

		if (len <= 0 || reader->line[len - 1] != '\n') {
			fseek(reader->file, -MAX(len, 0), SEEK_CUR);
			return false;
		}
		reader->line[len - 1] = '\0';
		entry->at = strtoll(reader->line, &rest, 10);
		entry->is_warning = skip_prefix(rest, " W ");
		entry->text = skip_prefix(rest, entry->is_warning ? " W " : " I ");

		/* Any other line is from a crash, and is for the operator alone. */
		if (entry->text)
			return true;
	}
}

void log_reader_release(struct log_reader *reader)
{
	if (reader->file)
		fclose(reader->file);
	free(reader->line);
}
