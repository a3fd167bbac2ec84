#include <fcntl.h>
#include <signal.h>
#include <sodium.h>

#include "cmd/cli/help.h"
#include "cmd/cli/output.h"
#include "cmd/options/config.h"
#include "cmd/options/env_file.h"
#include "cmd/shell_prefix.h"
#include "sandbox/unnamed.h"
#include "serve/gateway/templates/builder.h"
#include "serve/run_owner.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/qemu/qemu.h"

/* Otherwise the next file opened would take the number, and receive what is printed. */
static void open_missing_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			exit(EXIT_ESQ_FAILED);
}

/* The stderr of these goes to a program or a log, where a notice would be spent unread. */
static bool speaks_to_user(const struct args *args)
{
	for (const char *const *path = STRINGS("esq completion", "esq shell-prefix", "esq mcp");
	     *path; path++)
		if (skip_prefix(args->path, *path))
			return false;
	return true;
}

static int dispatch(struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist variables = { 0 };
	const struct command *command = args->command;

	if (args_flag(args, "help")) {
		print_help(stdout, command, args->path);
		return 0;
	}
	if (command == &esq_command && args_flag(args, "version")) {
		puts("esq " ESQ_VERSION);
		return 0;
	}
	if (!command->run) {
		print_help(stderr, command, args->path);
		return EXIT_USAGE;
	}
	if (speaks_to_user(args))
		unnamed_sweep_and_tell();
	return expand_env_files(args, &variables, err) ? command->run(args, err) : -1;
}

static int failure_status(const struct command *command, const struct err *err)
{
	if (command->passes_status)
		return EXIT_ESQ_FAILED;
	return err->kind == ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

/* The parser stops at a bad word, which may come before this one. */
static bool asks_for_json(const char *const *words)
{
	while (*words && !streq(*words, "--") && !streq(*words, "--json"))
		words++;
	return *words && streq(*words, "--json");
}

static int run_command_line(const char *const *words)
{
	AUTO(args_release) struct args args = { 0 };
	struct err err = { 0 };
	bool parsed = args_parse(&args, &esq_command, words, &err);

	output_init(args_flag(&args, "debug"));
	config_init(&args);

	int status = parsed ? dispatch(&args, &err) : -1;

	if (status < 0) {
		if (parsed ? args_flag(&args, "json") : asks_for_json(words))
			print_json_failure(&err);
		print_failure(&err);
		return failure_status(args.command, &err);
	}
	if (output_finish(&err))
		return status;
	/* A reader that left, as `head` does, needs no message. */
	if (err.sys_errno != EPIPE)
		print_failure(&err);
	return failure_status(args.command, &err);
}

static int run_qemu(char **words)
{
	struct err err;

	qemu_launcher_main(words, &err);
	print_failure(&err);
	return EXIT_ESQ_FAILED;
}

static void begin_log(const cJSON *description)
{
	(void)description;
	output_become_log();
}

static int run_as_owner(const char *const *words)
{
	struct start_options options;
	bool debug;

	if (!start_options_parse(&options, &debug, words))
		return EXIT_USAGE;
	output_init(debug);
	return run_inherited_owner(&options, begin_log, print_failure) ? EXIT_SUCCESS
								       : EXIT_FAILURE;
}

/* The last word is the command, whatever it looks like. */
static int run_as_shell_prefix(int argc, char **argv)
{
	AUTO(strlist_release) struct strlist words = { 0 };

	strlist_add(&words, "shell-prefix");
	for (int i = 1; i < argc; i++)
		strlist_add_all(&words, i == argc - 1 ? STRINGS("--", argv[i]) : STRINGS(argv[i]));
	return run_command_line(strlist_vector(&words));
}

int main(int argc, char **argv)
{
	if (argc > 1 && streq(argv[1], QEMU_LAUNCHER_ARG))
		return run_qemu(argv + 2);
	os_mend_process_name();
	os_use_one_heap();
	open_missing_standard_fds();
	signal(SIGPIPE, SIG_IGN);
	/* An inherited SIG_IGN would lose the children's exit statuses. */
	signal(SIGCHLD, SIG_DFL);
	/* libsodium is thread-safe only after this. */
	if (sodium_init() < 0) {
		print_failure(&(struct err){ .message = "cannot start libsodium" });
		return EXIT_ESQ_FAILED;
	}
	if (argc > 1 && streq(argv[1], OWNER_ARG))
		return run_as_owner((const char *const *)argv + 2);
	if (argc == 2 && streq(argv[1], TEMPLATE_BUILDER_ARG))
		return template_builder_main() ? EXIT_SUCCESS : EXIT_FAILURE;
	if (argc > 0 && streq(path_name(argv[0]), SHELL_PREFIX_NAME))
		return run_as_shell_prefix(argc, argv);
	return run_command_line((const char *const *)argv + (argc > 0));
}
