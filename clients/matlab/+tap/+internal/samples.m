function [body, options] = samples(link, H, second)
%SAMPLES The bytes of H, and the options that describe them. H is subcarrier x SECOND x rx x port.
    expected = [link.subcarriers, size(H, 2), link.rx, link.ports];
    if ndims(H) > 4 || ~isequal(size(H, 1:4), expected)
        error('tap:invalid_argument', 'H is %s, but subcarrier x %s x rx x port is %s on this link', ...
              mat2str(size(H)), second, mat2str(expected));
    end
    % Column-major subcarrier x port x rx x time is row-major [time, rx, port, subcarrier].
    values = reshape(permute(single(H), [1 4 3 2]), 1, []);
    body = typecast(reshape([real(values); imag(values)], 1, []), 'uint8');
    options = {'shape', expected([2 3 4 1])};
end
