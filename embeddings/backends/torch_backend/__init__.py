"""Row-sparse autograd training and blockwise ranking on any torch device."""
