#include <inttypes.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "cmd/options/mounts.h"
#include "image/tar_folder.h"
#include "sandbox/unnamed.h"
#include "sandbox/visit.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

struct copying {
	const struct client *client;
	bool to_guest;
	int64_t counts[4];
};

static const char *const count_keys[] = { "files", "directories", "bytes", "skipped" };
enum {
	SKIPPED = 3
};

/* The colon of [NAME]:PATH, or NULL for a host path. */
static const char *guest_colon(const char *operand)
{
	const char *mark = operand + strcspn(operand, ":/");

	return *mark == ':' ? mark : NULL;
}

/* Unlike path_absolute it keeps a final slash or dot, which change what is copied where. */
static char *from_current_directory(const char *path, struct err *err)
{
	if (*path == '/')
		return xstrdup(path);

	AUTO(free) char *current = path_absolute(".", err);

	return current ? xasprintf("%s/%s", current, path) : NULL;
}

static bool refuse_sides(struct err *err)
{
	err_set(err, ERR_USAGE, "give one side on the host and one in the sandbox");
	return err_hint(err, "write the sandbox's as :PATH or NAME:PATH, and a host path with a "
			     "colon as ./PATH");
}

static bool check_stream(const struct args *args, bool to_guest, struct err *err)
{
	if (args->operand_count > 2 && to_guest)
		return err_set(err, ERR_USAGE, "- must be the only source");
	if (!to_guest && args_flag(args, "json"))
		return err_set(err, ERR_USAGE, "--json and - would both write to stdout");
	if (!isatty(to_guest ? STDIN_FILENO : STDOUT_FILENO))
		return true;
	err_set(err, ERR_USAGE, "- stands for a tar archive, and cannot be a terminal");
	return err_hint(err, "use a pipe or a redirection");
}

static bool check_operands(const struct args *args, bool to_guest, struct err *err)
{
	const char *first = args->operands[0];

	for (size_t i = 0; i < args->operand_count; i++) {
		const char *operand = args->operands[i], *colon = guest_colon(operand);
		bool is_source = i + 1 < args->operand_count;

		if (!*operand || (colon != NULL) == (is_source == to_guest))
			return refuse_sides(err);
		if (streq(operand, "-") && !check_stream(args, to_guest, err))
			return false;
		if (colon && is_source &&
		    strncmp(operand, first, (size_t)(colon + 1 - operand)) != 0)
			return err_set(err, ERR_USAGE, "the sources must all be in one sandbox");
	}
	return true;
}

static bool copy_one(struct copying *copying, const char *source, const char *destination,
		     struct err *err)
{
	bool to_guest = copying->to_guest;
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	AUTO(free) char *host_path = from_current_directory(to_guest ? source : destination, err);

	json_add_string(body, "to", to_guest ? "guest" : "host");
	if (!host_path || !add_path_field(body, "hostPath", host_path, err) ||
	    !add_path_field(body, "guestPath", guest_colon(to_guest ? destination : source) + 1,
			    err))
		return false;

	AUTO(cJSON_Delete) cJSON *reply =
		client_request(copying->client, "POST", "/esq/v1/copy", body, err);

	for (size_t i = 0; i < ARRAY_SIZE(count_keys); i++)
		copying->counts[i] += number_of(reply, count_keys[i]);
	return reply;
}

/* The path, written so that it can only be a directory. The caller frees it. */
static char *as_directory(const char *path)
{
	return xasprintf("%s%s.", path, guest_colon(path) && !guest_colon(path)[1] ? "" : "/");
}

static bool copy_each(struct copying *copying, const struct args *args, const char *destination,
		      struct err *err)
{
	AUTO(free) char *directory = args->operand_count > 2 ? as_directory(destination) : NULL;

	for (size_t i = 0; i + 1 < args->operand_count; i++)
		if (!copy_one(copying, args->operands[i], directory ? directory : destination, err))
			return false;
	return true;
}

static bool copy_from_stdin(struct copying *copying, const char *folder, const char *destination,
			    struct err *err)
{
	AUTO(free) char *real = realpath(folder, NULL); /* for unnamed_holds */
	AUTO(free) char *content = as_directory(real ? real : folder);
	AUTO(free) char *directory = as_directory(destination);

	if (tar_to_folder(STDIN_FILENO, "the archive on stdin", folder, &copying->counts[SKIPPED],
			  err))
		return copy_one(copying, content, directory, err);
	return err_hint(err, "- takes a tar archive; for one file's content, use "
			     "`esq exec -- tee FILE`");
}

/* An archive's files pass through a folder that a later command sweeps away if we are killed. */
static bool copy_archive(struct copying *copying, const struct args *args, struct err *err)
{
	AUTO(owner_release) struct owner *scratch = unnamed_claim_private(err);

	if (!scratch)
		return false;

	AUTO(free) char *folder = path_join(scratch->dir, "files");
	bool copied = make_dirs(folder, err) &&
		      (copying->to_guest ? copy_from_stdin(copying, folder, args->operands[1], err)
					 : copy_each(copying, args, folder, err) &&
						   tar_from_folder(folder, STDOUT_FILENO, err));

	unnamed_remove(scratch, false);
	return copied;
}

static void print_result(const struct args *args, const struct copying *copying)
{
	AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();
	int64_t skipped = copying->counts[SKIPPED];

	if (skipped)
		report_warning("left out %" PRId64 " special %s (devices, FIFOs or sockets)",
			       skipped, skipped == 1 ? "file" : "files");
	for (size_t i = 0; i < ARRAY_SIZE(count_keys); i++)
		json_add_int(result, count_keys[i], copying->counts[i]);
	if (args_flag(args, "json"))
		print_json(result);
}

static int cp_run(const struct args *args, struct err *err)
{
	const char *source = args->operands[0], *destination = last_operand(args);
	struct copying copying = { .to_guest = guest_colon(destination) };

	if (!check_operands(args, copying.to_guest, err))
		return -1;

	const char *in_guest = copying.to_guest ? destination : source;
	AUTO(free) char *name = xstrndup(in_guest, strcspn(in_guest, ":"));
	AUTO(client_free) struct client *client = client_use(*name ? name : NULL, err);
	int64_t started = 0;
	struct err failure;

	if (!client || (client->name && !visit_begin(client, false, &started, err)))
		return -1;
	copying.client = client;

	bool copied = streq(source, "-") || streq(destination, "-")
			      ? copy_archive(&copying, args, err)
			      : copy_each(&copying, args, destination, err);

	if (started && !visit_reason_to_stay(client, started) &&
	    !client_stop(client, false, &failure))
		report_warning("%s", failure.message);
	if (copied)
		print_result(args, &copying);
	return status_of(copied);
}

const struct command cmd_cp = {
	.name = "cp",
	.operands = "SOURCE... DESTINATION",
	.min_operands = 2,
	.max_operands = ANY_NUMBER,
	.complete = COMPLETE_FILE,
	.summary = "Copy files or trees to or from a sandbox",
	.description =
		"Write the path in the sandbox as :PATH, or as NAME:PATH to name the sandbox.\n"
		"If DESTINATION is a directory, the copy goes inside it. SOURCE/. stands for\n"
		"what is in SOURCE. Modes, modification times and symlinks are kept.\n"
		"Missing directories are made. - is a tar archive on stdin or stdout.\n"
		"A stopped sandbox is started for the copy, and stopped again.\n"
		"\n"
		"  esq cp src :/workspace\n"
		"  esq cp :build/report.html .",
	.options =
		(const struct opt[]){
			{ "json", 0, NULL, "Print how much was copied as JSON" },
			{ 0 },
		},
	.run = cp_run,
};
