#pragma once

#include <string>
#include <vector>

#include "gateway/http/form.h"
#include "gateway/sessions/files.h"

namespace tollbox::gateway::rest {

// The one file in a form: the part that has a filename, or is named `file`.
class FormFile {
 public:
  explicit FormFile(http::Request& request) : form_(request) {}

  // Sets the upload's `content`, and for a large file its `rest`, which this object must outlive.
  // The file ends only with the form, so one with a second file is refused before it is written.
  Task<Answer<>> Open(Upload& upload);

  // They name the form's other parts.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  // Gives whether there is another file.
  Task<Answer<bool>> SeekFile();
  Task<Answer<std::string>> Read();

  http::FormReader form_;
  std::vector<std::string> warnings_;
};

}  // namespace tollbox::gateway::rest
