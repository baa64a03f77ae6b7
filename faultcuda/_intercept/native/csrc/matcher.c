/* Asking matcher_server.py what needs the reader of specs, or symbols and debug information. */
#include "shim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct question {
    FILE *out; /* Its fields have zeros between them. */
    char *text;
    size_t size;
};

static bool begin_question(struct question *question) {
    *question = (struct question){0};
    return (question->out = open_memstream(&question->text, &question->size));
}

static void write_site(FILE *out, const struct site *site) {
    fprintf(out, "%c%s%c%s", 0, site->function, 0, site->kernel ?: "");
    for (uint64_t i = 0; i < site->depth; i++) {
        const struct frame *frame = site->frames[i];
        fprintf(out, "%c%s%c%" PRIu64 "%c%s", 0, frame->path ?: "", 0, frame->place, 0, frame->function ?: "");
    }
}

static bool send_all(int line, const char *text, size_t size) {
    while (size) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(line, text, size, MSG_NOSIGNAL));
        if (sent < 0) return false;
        text += sent, size -= sent;
    }
    return !shutdown(line, SHUT_WR);
}

static struct answer receive_answer(int line) {
    struct answer answer = {0};
    char part[1024];
    FILE *out = TEMP_FAILURE_RETRY(recv(line, part, 1, 0)) == 1 ? open_memstream(&answer.text, &answer.size) : NULL;
    if (!out) return answer;
    answer.is_yes = *part == 'y';
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(recv(line, part, sizeof part, 0))) > 0;) fwrite(part, 1, size, out);
    fclose(out);
    return answer;
}

static struct answer ask(const char *socket_name, struct question *question) {
    struct answer answer = {0};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path + 1, socket_name, sizeof address.sun_path - 2); /* After a zero, it is in no folder. */
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_written = !fclose(question->out);
    if (is_written && *socket_name && !TEMP_FAILURE_RETRY(connect(line, (struct sockaddr *)&address, length)))
        if (send_all(line, question->text, question->size)) answer = receive_answer(line);
    if (line >= 0) close(line);
    free(question->text);
    return answer;
}

/* Whether the rule selects the site. It is asked once a site. */
bool ask_matcher(const struct rule *rule, const struct site *site) {
    struct question question;
    struct answer answer = {0};
    if (begin_question(&question)) {
        fprintf(question.out, "selects%c%s", 0, rule->spec);
        write_site(question.out, site);
        answer = ask(rule->matcher_socket, &question);
    }
    if (!answer.text) fprintf(stderr, "faultcuda: its matching process has gone, so %s passes over a call.\n", rule->spec);
    free(answer.text);
    return answer.is_yes;
}

/* Read at the start, since a test may clear its environment. */
static char commands_socket[sizeof((struct rule *)0)->matcher_socket];

__attribute__((constructor)) static void find_commands_socket(void) {
    snprintf(commands_socket, sizeof commands_socket, "%s", getenv("FAULTCUDA_MATCHER") ?: "");
}

/* A yes has the spec's rules, and a no has the message that refuses it. */
struct answer ask_for_rules(const char *spec, int free_slots) {
    struct question question;
    if (!begin_question(&question)) return (struct answer){0};
    fprintf(question.out, "rules%c%s%c%d%c%s", 0, spec, 0, free_slots, 0, commands_socket);
    return ask(commands_socket, &question);
}

/* A yes has the name of its kind, a zero, and the line that acquired it. A no says that it is not the program's. */
struct answer ask_about_resource(const struct resource *resource) {
    struct question question;
    if (!begin_question(&question)) return (struct answer){0};
    fprintf(question.out, "resource%c%td", 0, resource->kind - kinds);
    write_site(question.out, resource->site);
    return ask(commands_socket, &question);
}
