#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "util/files.h"
#include "util/text.h"

#define FOLLOW_MS 100

static void print_line(const char *line, size_t len, bool as_json)
{
	AUTO(cJSON_Delete) cJSON *entry = cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };

	json_add_bytes(entry, "line", line, len);
	text_add_printable(&text, line, len);
	if (as_json)
		print_json(entry);
	else
		puts(buf_str(&text));
}

static void print_new_lines(int log, struct buf *pending, bool as_json)
{
	for (ssize_t got; (got = read(log, buf_reserve(pending, 64 * KIB), 64 * KIB)) > 0;) {
		buf_commit(pending, (size_t)got);
		for (const char *end; (end = memchr(pending->data, '\n', pending->len));) {
			print_line(pending->data, (size_t)(end - pending->data), as_json);
			buf_consume(pending, (size_t)(end + 1 - pending->data));
		}
	}
}

static bool print_log(const struct client *client, const struct args *args, struct err *err)
{
	AUTO(free) char *path = path_join(client->dir, OWNER_LOG);
	AUTO(close) int log = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(buf_release) struct buf pending = { 0 };

	if (log < 0 && errno == ENOENT && !client->name)
		return err_set(err, ERR_NOT_FOUND,
			       "this server has no log: it prints to its terminal");
	if (log < 0)
		return errno == ENOENT || err_sys(err, errno, "cannot read %s", path);
	for (;; poll(NULL, 0, FOLLOW_MS)) {
		bool goes_on = args_flag(args, "follow") && owner_is_alive(client->dir);

		print_new_lines(log, &pending, args_flag(args, "json"));
		if (!goes_on || fflush(stdout) != 0)
			return true;
	}
}

static int logs_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(args_operand(args, 0), err);

	return status_of(client && print_log(client, args, err));
}

const struct command cmd_logs = {
	.name = "logs",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Show a sandbox's events, failures and guest console",
	.options =
		(const struct opt[]){
			{ "follow", 'f', NULL, "Go on until the sandbox stops" },
			{ "json", 0, NULL, "Print each line as a JSON object" },
			{ 0 },
		},
	.run = logs_run,
};
