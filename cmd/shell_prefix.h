/* esq as Claude Code's shell prefix, which must be a program's path and nothing more. */
#ifndef ESQ_CMD_SHELL_PREFIX_H
#define ESQ_CMD_SHELL_PREFIX_H

/* Through a link of this name, esq is `esq shell-prefix`. */
#define SHELL_PREFIX_NAME "esq-shell-prefix"

/* A command that ends in this word is not run. The prefix serves MCP for its sandbox instead. */
#define SHELL_PREFIX_MCP_WORD "esq-serve-mcp-here"

/* Nor is this one. It is the hook of cmd/coding_agents/claude_tools.h. */
#define SHELL_PREFIX_HOOK_WORD "esq-check-file-tools"

#define API_URL_VARIABLE "EXTERNAL_SANDBOX_API_URL"

/* Before the path of an owner's socket, in that variable. */
#define UNIX_SCHEME "unix:"

#endif
