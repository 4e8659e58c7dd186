#pragma once

// The helpers that turn kSavedFolders into a tar and back. Each is a program that runs inside the
// sandbox, as its user and within its limits, and exits with an errno.
namespace tollbox::executor::guest {

// Prints the size that the tar would have, a space, and a number that changes with any name, size,
// mode or time in it.
int SurveyFiles();

// Writes the tar to standard output, in order of name.
int PackFiles();

// Reads such a tar from standard input into folders that are empty. EBADMSG: it is malformed, or
// names a place outside them.
int UnpackFiles();

}  // namespace tollbox::executor::guest
